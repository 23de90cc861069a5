#include "base/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <new>

namespace muster {
namespace {

// This asks zlib for gzip's framing.
constexpr int kGzipWindow = MAX_WBITS + 16;

z_stream streamOver(std::string_view input) {
  return {.next_in = reinterpret_cast<const Bytef*>(input.data()), .avail_in = static_cast<uInt>(input.size())};
}

}  // namespace

std::string gzip(std::string_view bytes) {
  z_stream stream = streamOver(bytes);
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindow, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

std::optional<std::string> gunzip(std::string_view packed, size_t mostBytes) {
  z_stream stream = streamOver(packed);
  if (inflateInit2(&stream, kGzipWindow) != Z_OK) throw std::bad_alloc();
  std::string bytes;
  std::array<char, 1 << 16> piece{};
  int status = Z_OK;
  while (status == Z_OK && bytes.size() <= mostBytes) {
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = piece.size();
    status = inflate(&stream, Z_NO_FLUSH);
    bytes.append(piece.data(), piece.size() - stream.avail_out);
  }
  inflateEnd(&stream);
  if (status != Z_STREAM_END || bytes.size() > mostBytes) return std::nullopt;
  return bytes;
}

}  // namespace muster
