// Verification, retention, the index, and what an exporter is given.
#include <fstream>

#include "proxy/audit/export/feed.hpp"
#include "proxy/audit/journal.hpp"
#include "proxy/audit/reader.hpp"
#include "proxy/audit/retention.hpp"
#include "proxy/audit/verify.hpp"
#include "proxy/base/text.hpp"
#include "tests/audit/sample.hpp"
#include "tests/vault/scratch.hpp"

namespace sallyport::audit {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Texts = std::vector<std::string>;

class Keeping : public Scratch {
 protected:
  void begin() {
    journal = must(Journal::open(state));
    writer = must(journal->new_writer());
    chain = writer->next_id().chain;
  }
  void end() {
    writer.reset();
    journal.reset();
  }
  Event event(std::string_view path) { return {.id = writer->next_id(), .time_ms = now_ms(), .path = path}; }
  void batch(const Texts& paths) {
    for (const std::string& path : paths) writer->record(event(path));
    must(writer->flush());
    ends.push_back(fs::file_size(segment()));
  }
  void fill_segment() { batch({std::string(16 << 20, 'x')}); }
  // Records 1 to 9 in three batches, and the end.
  std::string nine_records() {
    begin();
    for (const Texts& paths : {Texts{"/1", "/2", "/3"}, Texts{"/4", "/5", "/6"}, Texts{"/7", "/8", "/9"}}) batch(paths);
    end();
    return content_of(segment());
  }
  std::string segment(std::uint32_t number = 1) const { return layout.segment_file(chain, number); }
  Texts findings(const std::vector<SignedCheckpoint>& outside = {}) const {
    Texts found;
    for (const Finding& each : must(verify(state, outside)).findings) {
      found.push_back(concat(each.kind, " ", std::to_string(each.record)));
    }
    return found;
  }
  Texts findings_with(const std::string& content) const {
    std::ofstream(segment()) << content;
    return findings();
  }
  Secret key() const { return must(layout.read_key()); }
  Index index() const {
    Index made(layout, key());
    must(made.refresh());
    return made;
  }
  Removal retain(const Settings& settings, std::int64_t later_ms = 0) const {
    Index current = index();
    return must(apply_retention(current, key(), settings, now_ms() + later_ms, never));
  }
  // One round of an exporter that starts from its stored cursor.
  Texts take() {
    Index current = index();
    must(make_private_folder(layout.export_folder()));
    Feed feed(current, key(), must(Cursor::load(layout.cursor_file("a"))), 4096, no_fault);
    Texts taken;
    for (bool finished = false; !finished;) {
      std::vector<Outgoing> events;
      finished = must(feed.fill(events));
      for (const Outgoing& each : events) taken.push_back(each.json);
    }
    must(feed.cursor().save(layout.cursor_file("a")));
    std::erase_if(taken, [](const std::string& json) { return json.find("-checkpoint-") != std::string::npos; });
    return taken;
  }

  const Layout layout{state};
  const std::atomic<bool> never = false;
  const FaultHandler no_fault = [](const std::string& fault) { ADD_FAILURE() << fault; };
  std::unique_ptr<Journal> journal;
  std::unique_ptr<Writer> writer;
  std::uint64_t chain = 0;
  std::vector<std::size_t> ends;
};

TEST_F(Keeping, NoChangedByteAndNoCutGoesUnseen) {
  const std::string whole = nine_records();
  EXPECT_THAT(findings(), IsEmpty());
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] ^= 0x10;
    const bool is_version = at >= 8 && at < 12;
    if (!is_version) {
      EXPECT_EQ(findings_with(changed).size(), 1) << at;
    }
    EXPECT_THAT(findings_with(whole.substr(0, at)), ElementsAre(testing::StartsWith("cut_off"))) << at;
  }
}

TEST_F(Keeping, TheFirstBadRecordIsNamed) {
  const std::string whole = nine_records();
  const std::size_t size = whole.find("/5") - whole.find("/4"), fifth = ends[0] + batch_header_bytes + size;
  const auto part = [&whole](std::size_t from, std::size_t to = SIZE_MAX) { return whole.substr(from, to - from); };
  EXPECT_THAT(findings_with(std::string(whole).replace(whole.find("/5"), 2, "/x")), ElementsAre("changed 5"));
  EXPECT_THAT(findings_with(std::string(whole).replace(whole.find("/5"), 2, "/longer")), ElementsAre("changed 5"));
  EXPECT_THAT(findings_with(part(0, fifth) + part(fifth + size)), ElementsAre("removed 5"));
  EXPECT_THAT(findings_with(part(0, fifth + size) + part(fifth + 2 * size)), ElementsAre("removed 6"));
  EXPECT_THAT(findings_with(part(0, fifth) + part(fifth + size, fifth + 2 * size) + part(fifth, fifth + size) +
                            part(fifth + 2 * size)),
              ElementsAre("reordered 5"));
  EXPECT_THAT(findings_with(part(0, ends[0]) + part(ends[1])), ElementsAre("removed 4"));
  EXPECT_THAT(findings_with(part(0, ends[0]) + part(ends[1], ends[2]) + part(ends[0], ends[1]) + part(ends[2])),
              ElementsAre("reordered 4"));
  EXPECT_THAT(findings_with(part(0, ends[1])), ElementsAre("cut_off 7"));
}

TEST_F(Keeping, ACheckpointFromOutsideShowsARewriteWithTheKey) {
  nine_records();
  Checkpoint kept = *index().find(chain)->checkpoint;
  const Signer signer(key());
  EXPECT_THAT(findings({{kept, signer.signature(kept)}}), IsEmpty());
  kept.seal[0] ^= 1;
  EXPECT_THAT(findings({{kept, signer.signature(kept)}}), ElementsAre("rewritten 10"));
}

TEST_F(Keeping, ClosingAChainDoesNotExcuseACut) {
  const std::string whole = nine_records();
  Checkpoint last = *index().find(chain)->checkpoint;
  last.closes = false;
  put(layout.index_file(), index_format.heading());
  must(add_to_index(layout, key(), chain_line(chain, 1)));
  must(add_to_index(layout, key(), last.text()));
  put(segment(), whole.substr(0, ends[0]));
  Index current = index();
  must(close_ended_chains(current, key(), never));
  EXPECT_TRUE(index().find(chain)->closed());
  EXPECT_THAT(findings(), ElementsAre("cut_off 4"));
}

TEST_F(Keeping, RetentionTakesOldSegmentsButNotThoseOwedOrInUse) {
  begin();
  fill_segment();
  fill_segment();
  batch({"/kept"});
  fs::rename(segment(2), folder + "/aside");
  EXPECT_THAT(findings(), ElementsAre("removed 2"));
  fs::rename(folder + "/aside", segment(2));
  const Retention by_age{.max_age = std::chrono::hours(1)};
  EXPECT_EQ(retain({by_age}).segments, 0);
  EXPECT_EQ(retain({{.max_size = 1}, {{.name = "a"}}}).held_by, "a");
  {
    const UniqueFd reading = layout.hold_off_retention();
    EXPECT_EQ(retain({{.max_size = 1}}).segments, 0);
  }
  EXPECT_EQ(retain({{.max_size = 20 << 20}}).segments, 1);
  EXPECT_EQ(retain({by_age}, 7'200'000).segments, 1);
  EXPECT_THAT(must(layout.list_segments(chain)), ElementsAre(3));
  EXPECT_THAT(findings(), IsEmpty());
  EXPECT_THAT(take(), ElementsAre(HasSubstr("/kept")));
  end();
  EXPECT_EQ(retain({by_age}, 7'200'000).held_by, "a");
  EXPECT_THAT(take(), ElementsAre(HasSubstr("-closed-4")));
  EXPECT_EQ(retain({by_age}, 7'200'000).segments, 1);
  EXPECT_THAT(must(layout.list_chains()), IsEmpty());
  EXPECT_THAT(findings(), IsEmpty());
  must(Reader(state, {}, no_fault).read([](auto) { ADD_FAILURE(); }));
}

TEST_F(Keeping, ACursorCarriesSessionsAndOpenIntentsPastRetention) {
  begin();
  const SessionFacts session = sample_session();
  const auto in_session = [&](std::string_view path) {
    Event made = event(path);
    made.session = &session;
    return made;
  };
  writer->intend(in_session("/open"));
  fill_segment();
  writer->record(in_session("/1"));
  must(writer->flush());
  EXPECT_THAT(take(), ElementsAre(HasSubstr("is_truncated"), HasSubstr("/1")));
  EXPECT_EQ(retain({{.max_size = 1}}).segments, 1);
  EXPECT_THAT(take(), IsEmpty());
  writer->record(in_session("/2"));
  end();
  const Texts rest = take();
  ASSERT_THAT(rest, ElementsAre(HasSubstr("/2"), HasSubstr("aborted"), HasSubstr("-closed-")));
  EXPECT_THAT(Texts(rest.begin(), rest.begin() + 2), testing::Each(HasSubstr(R"("uid":"s1")")));
  EXPECT_THAT(take(), IsEmpty());
  EXPECT_THAT(must(Cursor::load(layout.cursor_file("a"))).places, IsEmpty());
}

TEST_F(Keeping, ADamagedCursorSendsAgainAndANewerOneIsRefused) {
  nine_records();
  const Texts all = take();
  const std::string path = layout.cursor_file("a");
  put(path, content_of(path).replace(content_of(path).find("\n1\n"), 3, "\n2\n"));
  EXPECT_EQ(take(), all);
  put(path, "sallyport-export-cursor 2\n");
  EXPECT_THAT(error_of(Cursor::load(path)), HasSubstr("newer release"));
}

TEST_F(Keeping, CompactionForgetsRetiredChainsAndKeepsCursorsRight) {
  nine_records();
  take();
  retain({{.max_size = 1}});
  begin();
  batch({"/a"});
  Index follower = index();
  for (int i = 0; i < 1100; ++i) must(add_to_index(layout, key(), trimmed_line(chain, 1)));
  must(index().compact());
  EXPECT_LT(fs::file_size(layout.index_file()), 1000);
  end();
  must(follower.refresh());
  ASSERT_EQ(follower.chains().size(), 1);
  EXPECT_TRUE(follower.chains().at(1).closed());
  EXPECT_GT(follower.retired_until_ms(), 0);
  EXPECT_THAT(take(), ElementsAre(HasSubstr("/a"), HasSubstr("-closed-")));
  EXPECT_THAT(findings(), IsEmpty());

  std::ofstream(layout.index_file(), std::ios::app) << trimmed_line(chain, 9) << " forged\n";
  for (int i = 0; i < 1100; ++i) must(add_to_index(layout, key(), trimmed_line(0, 1)));
  must(index().compact());
  fs::remove_all(layout.chain_folder(chain));
  EXPECT_THAT(findings(), ElementsAre("index 0", "missing_chain 0"));
}

TEST_F(Keeping, AJournalWithNoCheckpointsIsVerifiedClosedAndExported) {
  fs::copy(SALLYPORT_SOURCE_DIR "/tests/audit/version1", state, fs::copy_options::recursive);
  EXPECT_THAT(findings(), IsEmpty());
  Index current = index();
  must(close_ended_chains(current, key(), never));
  EXPECT_THAT(findings(), IsEmpty());
  EXPECT_THAT(take(), ElementsAre(HasSubstr("/orgs/acme/x"), HasSubstr("aborted"), HasSubstr("-closed-")));
}

}  // namespace
}  // namespace sallyport::audit
