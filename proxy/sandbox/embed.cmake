# Writes init_image.cpp, which holds the bytes of PROGRAM.
file(READ ${PROGRAM} bytes HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
file(WRITE init_image.cpp "#include \"proxy/sandbox/init.hpp\"
static constexpr char bytes[] = \"${bytes}\";
std::string_view sallyport::sandbox::init_image() { return {bytes, sizeof bytes - 1}; }
")
