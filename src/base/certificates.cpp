#include "base/certificates.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include <memory>

#include "base/error.h"

namespace muster {
namespace {

template <typename Object, typename Result>
auto owned(Object* object, Result (*release)(Object*)) {
  if (object == nullptr) fail("OpenSSL failed: {}", ERR_error_string(ERR_get_error(), nullptr));
  return std::unique_ptr<Object, Result (*)(Object*)>(object, release);
}

void expectSuccess(int result) {
  if (result <= 0) fail("OpenSSL failed: {}", ERR_error_string(ERR_get_error(), nullptr));
}

template <typename Write>
std::string toPem(const Write& write) {
  const auto memory = owned(BIO_new(BIO_s_mem()), BIO_free);
  expectSuccess(write(memory.get()));
  char* text = nullptr;
  const long size = BIO_get_mem_data(memory.get(), &text);
  return {text, static_cast<size_t>(size)};
}

auto readerOf(const std::string& pem) {
  return owned(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
}

auto parseKey(const std::string& pem) {
  return owned(PEM_read_bio_PrivateKey(readerOf(pem).get(), nullptr, nullptr, nullptr), EVP_PKEY_free);
}

auto parseCertificate(const std::string& pem) {
  return owned(PEM_read_bio_X509(readerOf(pem).get(), nullptr, nullptr, nullptr), X509_free);
}

std::string alternativeNames(const std::vector<std::string>& hosts) {
  std::string names;
  for (const std::string& host : hosts) {
    const bool isAddress = host.contains(':') || host.find_first_not_of("0123456789.") == std::string::npos;
    names += fmt::format("{}{}:{}", names.empty() ? "" : ",", isAddress ? "IP" : "DNS", host);
  }
  return names;
}

// Without an authority, the certificate is one, and signs itself.
Certificate makeCertificate(const Certificate* authority, const CertificateSubject& subject) {
  const std::string keyPem = makePrivateKey();
  const auto key = parseKey(keyPem);
  const auto made = owned(X509_new(), X509_free);
  X509_set_version(made.get(), X509_VERSION_3);
  ASN1_INTEGER_set_uint64(X509_get_serialNumber(made.get()), std::stoull(randomHex(7), nullptr, 16) + 1);
  X509_gmtime_adj(X509_getm_notBefore(made.get()), -3600);
  X509_gmtime_adj(X509_getm_notAfter(made.get()), subject.lifetime / kSecond);
  X509_set_pubkey(made.get(), key.get());
  const auto addName = [&](const char* field, const std::string& text) {
    expectSuccess(X509_NAME_add_entry_by_txt(X509_get_subject_name(made.get()), field, MBSTRING_UTF8,
                                             reinterpret_cast<const unsigned char*>(text.c_str()), -1, -1, 0));
  };
  if (!subject.organization.empty()) addName("O", subject.organization);
  addName("CN", subject.commonName);

  decltype(owned(X509_new(), X509_free)) parent(nullptr, X509_free);
  if (authority != nullptr) {
    parent = parseCertificate(authority->certificate);
  }
  X509* issuer = parent ? parent.get() : made.get();
  X509_set_issuer_name(made.get(), X509_get_subject_name(issuer));
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, made.get(), nullptr, nullptr, 0);
  const auto extend = [&](int kind, const std::string& value) {
    const auto extension = owned(X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str()), X509_EXTENSION_free);
    expectSuccess(X509_add_ext(made.get(), extension.get(), -1));
  };
  extend(NID_basic_constraints, parent ? "critical,CA:FALSE" : "critical,CA:TRUE");
  extend(NID_key_usage, parent ? "critical,digitalSignature" : "critical,keyCertSign");
  extend(NID_subject_key_identifier, "hash");
  if (parent) extend(NID_authority_key_identifier, "keyid");
  if (parent) extend(NID_ext_key_usage, "serverAuth,clientAuth");
  if (!subject.hosts.empty()) extend(NID_subject_alt_name, alternativeNames(subject.hosts));

  expectSuccess(X509_sign(made.get(), parseKey(parent ? authority->key : keyPem).get(), EVP_sha256()));
  return {toPem([&](BIO* out) { return PEM_write_bio_X509(out, made.get()); }), keyPem};
}

}  // namespace

std::string makePrivateKey() {
  const auto key = owned(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free);
  // The API server reads a service account key only in this older form.
  return toPem([&](BIO* out) {
    return PEM_write_bio_PrivateKey_traditional(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
}

Certificate makeAuthority(const std::string& name) { return makeCertificate(nullptr, {.commonName = name}); }

Certificate issueCertificate(const Certificate& authority, const CertificateSubject& subject) {
  return makeCertificate(&authority, subject);
}

Time validUntil(const Certificate& certificate, const std::string& host) {
  try {
    const auto parsed = parseCertificate(certificate.certificate);
    expectSuccess(X509_check_private_key(parsed.get(), parseKey(certificate.key).get()));
    const bool named = X509_check_ip_asc(parsed.get(), host.c_str(), 0) == 1 ||
                       X509_check_host(parsed.get(), host.data(), host.size(), 0, nullptr) == 1;
    tm expiry{};
    expectSuccess(ASN1_TIME_to_tm(X509_get0_notAfter(parsed.get()), &expiry));
    return named ? timegm(&expiry) * kSecond : 0;
  } catch (const Error&) {
    ERR_clear_error();
    return 0;
  }
}

std::string randomHex(size_t bytes) {
  std::vector<unsigned char> random(bytes);
  expectSuccess(RAND_bytes(random.data(), static_cast<int>(bytes)));
  std::string hex;
  for (const unsigned char byte : random) hex += fmt::format("{:02x}", byte);
  return hex;
}

}  // namespace muster
