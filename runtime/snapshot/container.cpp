#include "runtime/snapshot/container.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include <algorithm>
#include <cerrno>

#include "support/error.h"

namespace warpstop::snapshot {
namespace {

using Magic = std::array<char, 8>;
constexpr Magic kFirstMagic{'W', 'A', 'R', 'P', 'S', 'N', 'A', 'P'};
constexpr Magic kLastMagic{'W', 'S', 'N', 'A', 'P', 'E', 'N', 'D'};

struct FileHeader {
  Magic magic = kFirstMagic;
  uint32_t version = kFormatVersion;
};

struct FileTrailer {
  uint64_t index_offset = 0, index_size = 0;
  Magic magic = kLastMagic;
};

constexpr size_t kMostCompressing = 12;
constexpr uint64_t kMostIndexBytes = 256 << 20;
// zstd's best: a block of 128 KiB that repeats one byte takes four.
constexpr uint64_t kBestRatio = 32768;

Bytes compressed(const Bytes& contents) {
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(), &ZSTD_freeCCtx);
  if (!context) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  Bytes frame(ZSTD_compressBound(contents.size()));
  const size_t size = ZSTD_compress2(context.get(), frame.data(), frame.size(), contents.data(), contents.size());
  if (ZSTD_isError(size)) throw Error("cannot compress: {}", ZSTD_getErrorName(size));
  frame.resize(size);
  return frame;
}

struct OpenFile {
  explicit OpenFile(const std::filesystem::path& path)
      : descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {  // a pipe must not block
    if (descriptor < 0) throw Error("{}", std::strerror(errno));
  }
  ~OpenFile() { close(descriptor); }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  const int descriptor;
};

/// The file that writing to a path would reach, which need not exist yet.
std::filesystem::path behind_links(std::filesystem::path path) {
  constexpr unsigned kMostLinks = 40;  // as in Linux
  for (unsigned followed = 0; followed <= kMostLinks; ++followed) {
    std::error_code is_no_link;
    const std::filesystem::path next = read_symlink(path, is_no_link);
    if (is_no_link) return path;
    path = path.parent_path() / next;
  }
  throw Error("{}", std::strerror(ELOOP));
}

/// A slip of the user's must cost no file, and a rename would replace even a device or a write-protected file.
void check_replaceable(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!exists(path, ignored)) return;
  if (!is_regular_file(path, ignored)) throw Error("it is not a regular file");
  if (access(path.c_str(), W_OK) != 0) throw Error("{}", std::strerror(errno));
  Magic magic{};
  if (read(OpenFile(path).descriptor, magic.data(), magic.size()) != 0 && magic != kFirstMagic) {
    throw Error("it exists and is not a snapshot. Remove it, or choose another name");
  }
}

std::filesystem::path file_to_replace(const std::filesystem::path& path) {
  try {
    check_replaceable(path);
    return behind_links(path);
  } catch (const Error& error) {
    throw Error("cannot write {}: {}", path.string(), error.what());
  }
}

}  // namespace

ContainerWriter::ContainerWriter(const std::filesystem::path& path)
    : path_(file_to_replace(path)), temporary_(path_.string() + ".part-XXXXXX") {
  file_ = mkostemp(temporary_.data(), O_CLOEXEC);
  check(file_ >= 0);
}

ContainerWriter::~ContainerWriter() {
  close(file_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void ContainerWriter::check(bool succeeded) const {
  if (!succeeded) throw Error("cannot write {}: {}", path_.string(), std::strerror(errno));
}

void ContainerWriter::write(ByteView data) {
  while (!data.empty()) {
    const ssize_t written = ::write(file_, data.data(), data.size());
    check(written >= 0);
    data = data.subspan(written);
    size_ += written;
  }
}

void ContainerWriter::add(Tag tag, uint64_t key, Bytes contents, uint32_t flags) {
  if (contents.size() > Section::kMostBytes) {
    throw Error("a part of the snapshot has {} bytes, and the limit is {}", contents.size(), Section::kMostBytes);
  }
  if (size_ == 0) write(bytes_of(FileHeader()));
  if (compressing_.size() == kMostCompressing) write_oldest();
  index_.push_back({.tag = tag, .flags = flags, .key = key, .size = contents.size()});
  compressing_.push_back(std::async(std::launch::async, compressed, std::move(contents)));
}

void ContainerWriter::write_oldest() {
  const Bytes frame = compressing_.front().get();
  Section& section = index_[index_.size() - compressing_.size()];
  compressing_.pop_front();
  section.offset = size_;
  section.stored_size = frame.size();
  write(frame);
}

uint64_t ContainerWriter::commit() {
  while (!compressing_.empty()) write_oldest();
  Bytes index;
  append(index, std::as_bytes(std::span(index_)));
  const FileTrailer trailer{size_, index.size()};
  write(compressed(index));
  write(bytes_of(trailer));
  // A network file system tells of a full disk only now.
  check(fsync(file_) == 0);
  check(rename(temporary_.c_str(), path_.c_str()) == 0);
  temporary_.clear();
  return size_;
}

ContainerReader::ContainerReader(const std::filesystem::path& path) {
  const auto file = std::make_shared<OpenFile>(path);
  struct stat status {};
  if (fstat(file->descriptor, &status) != 0 || !S_ISREG(status.st_mode)) throw Error("it is not a regular file");
  size_ = status.st_size;
  fetch_ = [file](uint64_t offset, std::span<std::byte> to) {
    const ssize_t count = pread(file->descriptor, to.data(), to.size(), static_cast<off_t>(offset));
    if (count < 0) throw Error("{}", std::strerror(errno));
    if (static_cast<size_t>(count) < to.size()) throw Error("it was truncated while it was open");
  };
  read_index();
}

ContainerReader::ContainerReader(ByteView file) : size_(file.size()) {
  fetch_ = [file](uint64_t offset, std::span<std::byte> to) {
    std::ranges::copy(file.subspan(offset, to.size()), to.begin());
  };
  read_index();
}

void ContainerReader::read_index() {
  FileHeader header{.magic = {}};
  fetch_(0, writable_bytes_of(header).first(std::min(size_, sizeof header)));
  if (header.magic != kFirstMagic) throw Error("it is not a warpstop snapshot");
  if (header.version > kFormatVersion) {
    throw Error("it is in version {} of the format, and this warpstop reads up to version {}: use a newer one",
                header.version, kFormatVersion);
  }
  if (header.version == 0) throw Error("it is corrupt: there is no version 0 of the format");

  FileTrailer trailer{.magic = {}};
  if (size_ >= sizeof header + sizeof trailer) fetch_(size_ - sizeof trailer, writable_bytes_of(trailer));
  if (trailer.magic != kLastMagic) throw Error("it is truncated: its index is missing");
  if (trailer.index_size > kMostIndexBytes || trailer.index_size % sizeof(Section) != 0) {
    throw Error("it is corrupt: its index cannot have {} bytes", trailer.index_size);
  }
  const Bytes index = read({.offset = trailer.index_offset,
                            .stored_size = size_ - sizeof trailer - trailer.index_offset,
                            .size = trailer.index_size});
  for (ByteReader entries(index, "index"); !entries.at_end();) index_.push_back(entries.read<Section>());
}

Bytes ContainerReader::read(const Section& section) const {
  const auto corrupt = [&](std::string_view why) {
    return Error("it is corrupt at byte {}: {}", std::min(section.offset, size_), why);
  };
  if (section.offset > size_ || section.stored_size > size_ - section.offset) {
    throw corrupt("a section lies outside the file");
  }
  if (section.size > Section::kMostBytes || section.size / kBestRatio > section.stored_size ||
      section.stored_size > ZSTD_compressBound(section.size)) {
    throw corrupt("a section has an impossible size");
  }
  Bytes frame(section.stored_size);
  fetch_(section.offset, frame);
  if (ZSTD_getFrameContentSize(frame.data(), frame.size()) != section.size) {
    throw corrupt("a section does not have the size that the index gives");
  }
  Bytes contents(section.size);
  const size_t size = ZSTD_decompress(contents.data(), contents.size(), frame.data(), frame.size());
  if (ZSTD_isError(size)) throw corrupt(ZSTD_getErrorName(size));
  return contents;
}

}  // namespace warpstop::snapshot
