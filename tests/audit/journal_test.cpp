// Writing the journal and reading it back, through kills, full disks and damage.
#include "proxy/audit/journal.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "proxy/audit/ocsf.hpp"
#include "proxy/audit/reader.hpp"
#include "tests/audit/sample.hpp"
#include "tests/vault/scratch.hpp"

namespace sallyport::audit {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Paths = std::vector<std::string>;

// Writes past this size fail part-way, as on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) {
    std::signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() { setrlimit(RLIMIT_FSIZE, &before_); }

 private:
  rlimit before_{};
};

class Journals : public Scratch {
 protected:
  Event event(std::string_view path) {
    Event made = sample_event(session);
    made.id = writer->next_id();
    made.time_ms = now_ms();
    made.path = path;
    return made;
  }
  void write(std::string_view path) {
    writer->record(event(path));
    must(writer->flush());
  }
  void fill_segment() {
    const std::string large(1 << 20, 'x');
    for (int i = 0; i < 16; ++i) write(large);
  }
  // The paths of what the reader delivers, with "!" before an aborted one. Fillers are left out.
  Paths paths(Reader& reader, std::optional<std::size_t> last = {}) {
    Paths found;
    entries.clear();
    const EntryHandler keep = [&](std::unique_ptr<Entry> entry) {
      if (entry->event.path.starts_with('x')) return;
      found.push_back((entry->event.reason == Reason::aborted ? "!" : "") + std::string(entry->event.path));
      entries.push_back(std::move(entry));
    };
    must(last ? reader.read_last(*last, keep) : reader.read(keep));
    return found;
  }
  Paths paths(const Filter& filter = {}, std::optional<std::size_t> last = {}) {
    faults.clear();
    Reader reader(state, filter, note_fault);
    return paths(reader, last);
  }
  std::string segment(std::uint32_t number = 1) const { return layout.segment_file(chain, number); }
  static void overwrite(const std::string& path, const std::string& content) { std::ofstream(path) << content; }

  const SessionFacts session = sample_session();
  const Layout layout{state};
  std::unique_ptr<Journal> journal = must(Journal::open(state));
  std::unique_ptr<Writer> writer = must(journal->new_writer());
  const std::uint64_t chain = writer->next_id().chain;
  std::vector<std::unique_ptr<Entry>> entries;
  std::vector<std::string> faults;
  const FaultHandler note_fault = [this](const std::string& fault) { faults.push_back(fault); };
};

TEST_F(Journals, EveryFieldComesBack) {
  const Event full = event("/a"), bare{.id = writer->next_id(), .kind = Kind::dns, .time_ms = now_ms(), .dns_type = 28};
  EXPECT_FALSE(writer->pending());
  writer->record(full);
  writer->record(bare);
  EXPECT_TRUE(writer->pending());
  must(writer->flush());
  EXPECT_FALSE(writer->pending());
  ASSERT_EQ(paths().size(), 2);
  EXPECT_EQ(to_ocsf(entries[0]->event, 0), to_ocsf(full, 0));
  EXPECT_EQ(to_ocsf(entries[1]->event, 0), to_ocsf(bare, 0));
  EXPECT_THAT(faults, IsEmpty());
}

TEST_F(Journals, AnIntentIsAbortedOnlyOnceItsProcessHasEnded) {
  const Event finished = event("/finished");
  writer->intend(finished);
  writer->intend(event("/open"));
  writer->record(finished);
  must(writer->flush());
  EXPECT_THAT(paths(), ElementsAre("/finished"));
  writer.reset();
  EXPECT_THAT(paths(), ElementsAre("/finished", "!/open"));
  EXPECT_EQ(entries[1]->event.session->id, session.id);
  EXPECT_EQ(entries[1]->event.status, 0);
}

TEST_F(Journals, AFlushedIntentSurvivesAKill) {
  writer.reset();
  journal.reset();
  const auto intend_and_die = [this] {
    journal = must(Journal::open(state));
    writer = must(journal->new_writer());
    writer->intend(event("/sent"));
    must(writer->flush());
    std::raise(SIGKILL);
  };
  EXPECT_EXIT(intend_and_die(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_THAT(paths({.reason = Reason::aborted}), ElementsAre("!/sent"));
  EXPECT_THAT(faults, IsEmpty());
}

TEST_F(Journals, ATornTailPastTheCheckpointIsNoFaultWhereverItIsCut) {
  const std::string unclosed = content_of(layout.index_file());
  write("/whole");
  const std::size_t whole = fs::file_size(segment());
  write("/torn");
  const std::string content = content_of(segment());
  writer.reset();
  journal.reset();
  overwrite(segment(), content.substr(0, whole));
  EXPECT_THAT(paths(), ElementsAre("/whole"));
  EXPECT_THAT(faults, ElementsAre(HasSubstr("was cut short")));
  overwrite(layout.index_file(), unclosed);  // As a kill leaves it.
  for (std::size_t size = 0; size < content.size(); ++size) {
    overwrite(segment(), content.substr(0, size));
    EXPECT_EQ(paths(), size < whole ? Paths{} : Paths{"/whole"}) << size;
    EXPECT_THAT(faults, IsEmpty()) << size;
  }
  overwrite(segment(), content + std::string(4096, '\0'));
  EXPECT_THAT(paths(), ElementsAre("/whole", "/torn"));
  EXPECT_THAT(faults, IsEmpty());
}

TEST_F(Journals, AnyChangedByteIsReportedAndTheRestIsRead) {
  write("/first");
  const std::size_t start = fs::file_size(segment());
  write("/changed");
  const std::size_t end = fs::file_size(segment());
  write("/next");
  write("/last");
  const std::string content = content_of(segment());
  for (std::size_t at = start; at < end; ++at) {
    std::string changed = content;
    changed[at] ^= 0x10;
    overwrite(segment(), changed);
    // The next batch's seal covers this one's.
    EXPECT_EQ(paths(), (at < end - seal_bytes ? Paths{"/first", "/next", "/last"} : Paths{"/first", "/last"})) << at;
    EXPECT_THAT(faults, ElementsAre(HasSubstr("at byte " + std::to_string(start))));
  }
  overwrite(segment(), content.substr(0, start) + content.substr(end));
  paths();
  EXPECT_THAT(faults, ElementsAre(HasSubstr("changed or damaged")));
}

TEST_F(Journals, AMissingChainOrIndexLineIsNoticed) {
  write("/a");
  writer = must(journal->new_writer());
  write("/b");
  std::string index = content_of(layout.index_file());
  const std::size_t second_line = index.find('\n') + 1;
  overwrite(layout.index_file(), index.substr(0, second_line) + index.substr(index.find('\n', second_line) + 1));
  EXPECT_EQ(paths().size(), 2);
  EXPECT_THAT(faults, ElementsAre(HasSubstr("at line 2"), HasSubstr("is not in the index")));
  overwrite(layout.index_file(), index + "chain 12");
  must(journal->new_writer());
  fs::remove_all(layout.chain_folder(chain));
  EXPECT_THAT(paths(), ElementsAre("/b"));
  EXPECT_THAT(faults, ElementsAre(HasSubstr(chain_name(chain) + " is missing")));
}

TEST_F(Journals, SegmentsStandAloneAndAMissingOneIsNoticed) {
  const Event long_running = event("/long");
  writer->intend(long_running);
  write("/1");
  const std::size_t after_first_batch = fs::file_size(segment());
  fill_segment();
  write("/2");
  fill_segment();
  writer->record(long_running);
  write("/3");
  writer.reset();
  EXPECT_THAT(paths(), testing::UnorderedElementsAre("/long", "/1", "/2", "/3"));
  EXPECT_THAT(faults, IsEmpty());
  EXPECT_THAT(paths({.since_ms = entries.back()->event.time_ms}), ElementsAre("/3"));
  EXPECT_THAT(faults, IsEmpty());
  fs::resize_file(segment(1), after_first_batch);
  paths();
  EXPECT_THAT(faults, ElementsAre(HasSubstr("cut short")));
  fs::remove(segment(1));
  EXPECT_THAT(paths({.session = session.id}), ElementsAre("/long", "/2", "/3"));
  EXPECT_THAT(faults, ElementsAre(HasSubstr("lacks segment 1")));
}

TEST_F(Journals, AFullDiskFailsTheFlushAndThenRecovers) {
  write("/before");
  const auto size = fs::file_size(segment());
  const std::string large(100'000, 'x');
  {
    const FileSizeLimit full(size + 10);
    writer->record(event("/kept"));
    EXPECT_FALSE(writer->flush());
    for (int i = 0; i < 30; ++i) {
      writer->record(event(large));
      EXPECT_FALSE(writer->flush());
    }
    EXPECT_EQ(fs::file_size(segment()), size);
  }
  {
    const FileSizeLimit full(10);
    EXPECT_FALSE(journal->new_writer());
  }
  write("/after");
  EXPECT_THAT(paths(), testing::UnorderedElementsAre("/before", "/kept", "/after", ""));
  EXPECT_THAT(faults, IsEmpty());
  ASSERT_EQ(paths({.reason = Reason::audit_unavailable}).size(), 1);
  EXPECT_EQ(entries[0]->event.count, 20);  // Ten of the thirty fit in the 1 MiB that is kept.
}

TEST_F(Journals, AnIntentDroppedBetweenFlushesFailsTheNextOne) {
  {
    const FileSizeLimit full(fs::file_size(segment()));
    writer->intend(event(std::string(2 << 20, 'x')));
    writer->record(event("/a"));
  }
  EXPECT_FALSE(writer->flush());
  write("/b");
  EXPECT_THAT(paths(), ElementsAre("/a", "/b"));
}

TEST_F(Journals, ChainsThatAreWrittenAtOnceAreMergedByTime) {
  constexpr int each = 5000;
  std::vector<std::jthread> threads(4);
  for (auto& thread : threads) {
    thread = std::jthread([this] {
      const auto own = must(journal->new_writer());
      for (int i = 0; i < each; ++i) {
        own->record({.id = own->next_id(), .time_ms = now_ms()});
        must(own->flush());
      }
    });
  }
  threads.clear();
  EXPECT_EQ(paths().size(), 4 * each);
  EXPECT_THAT(faults, IsEmpty());
  EXPECT_TRUE(std::ranges::is_sorted(entries, {}, [](const auto& entry) { return entry->event.time_ms; }));
}

TEST_F(Journals, ATailFindsOldEventsAndThenFollows) {
  for (const char* path : {"/1", "/2", "/3"}) {
    Event old = event(path);
    old.time_ms -= 86'400'000;
    writer->record(old);
  }
  write("/4");
  EXPECT_EQ(paths({}, 100).size(), 4);
  EXPECT_THAT(paths({}, 1), ElementsAre("/4"));
  Reader reader(state, {}, note_fault);
  EXPECT_THAT(paths(reader, 2), ElementsAre("/3", "/4"));
  EXPECT_THAT(paths(reader), IsEmpty());
  fill_segment();
  write("/5");
  EXPECT_THAT(paths(reader), ElementsAre("/5"));
  writer = must(journal->new_writer());
  writer->intend(event("/6"));
  must(writer->flush());
  EXPECT_THAT(paths(reader), IsEmpty());
  writer.reset();
  EXPECT_THAT(paths(reader), ElementsAre("!/6"));
  EXPECT_THAT(paths(reader), IsEmpty());
  EXPECT_THAT(faults, IsEmpty());
}

TEST_F(Journals, ALostKeyStopsWritingButNotReading) {
  write("/a");
  EXPECT_EQ(journal->fingerprint("key"), must(Journal::open(state))->fingerprint("key"));
  EXPECT_NE(journal->fingerprint("key"), journal->fingerprint("other"));
  EXPECT_NE(journal->fingerprint("key"), must(Journal::open(folder + "/other"))->fingerprint("key"));
  fs::remove(layout.key_file());
  EXPECT_THAT(error_of(Journal::open(state)), HasSubstr("is missing"));
  EXPECT_THAT(paths(), ElementsAre("/a"));
  EXPECT_THAT(faults, ElementsAre(HasSubstr("nothing is verified")));
}

TEST_F(Journals, ANewerFormatIsRefused) {
  const auto read = [this] { return error_of(Reader(state, {}, note_fault).read({})); };
  overwrite(segment(), content_of(segment()).replace(8, 1, "\2"));
  EXPECT_THAT(read(), HasSubstr(".seg has format version 2"));
  overwrite(layout.index_file(), "sallyport-journal 2\n");
  EXPECT_THAT(read(), HasSubstr("index has format version 2"));
  EXPECT_THAT(error_of(journal->new_writer()), HasSubstr("newer release"));
}

// Every later release must read these files.
TEST_F(Journals, AVersionOneJournalOpens) {
  state = SALLYPORT_SOURCE_DIR "/tests/audit/version1";
  ASSERT_THAT(paths(), ElementsAre("/orgs/acme/x", "!/open"));
  EXPECT_THAT(faults, IsEmpty());
  Event expected = sample_event(session);
  expected.id = entries[0]->event.id;
  EXPECT_EQ(to_ocsf(entries[0]->event, 0), to_ocsf(expected, 0));
}

}  // namespace
}  // namespace sallyport::audit
