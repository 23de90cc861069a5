#include "base/base64.h"

#include <openssl/evp.h>

#include <memory>

namespace muster {

std::string encodeBase64(std::string_view bytes) {
  std::string text(bytes.size() / 3 * 4 + 5, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()), static_cast<int>(bytes.size())));
  return text;
}

std::optional<std::string> decodeBase64(std::string_view text) {
  // OpenSSL takes a dash for the end of a PEM body, and would ignore the rest.
  if (text.contains('-')) return std::nullopt;
  const std::unique_ptr<EVP_ENCODE_CTX, void (*)(EVP_ENCODE_CTX*)> context(EVP_ENCODE_CTX_new(), EVP_ENCODE_CTX_free);
  EVP_DecodeInit(context.get());
  std::string bytes(text.size() + 3, '\0');
  auto* out = reinterpret_cast<unsigned char*>(bytes.data());
  const auto* in = reinterpret_cast<const unsigned char*>(text.data());
  int size = 0;
  int rest = 0;
  if (EVP_DecodeUpdate(context.get(), out, &size, in, static_cast<int>(text.size())) < 0) return std::nullopt;
  if (EVP_DecodeFinal(context.get(), out + size, &rest) < 0) return std::nullopt;
  bytes.resize(size + rest);
  return bytes;
}

}  // namespace muster
