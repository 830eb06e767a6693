#include "files/digest.h"

#include <openssl/evp.h>

#include <array>

#include "base/formatted.h"

namespace weft {
namespace {

void check(int status) {
  if (status != 1) fail(ErrorKind::io, "OpenSSL could not compute a hash");
}

}  // namespace

struct Digest::State {
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

Digest::Digest(Algorithm algorithm) : state_(new State, [](State* state) { delete state; }) {
  check(EVP_DigestInit_ex(state_->context.get(), algorithm == Algorithm::sha1 ? EVP_sha1() : EVP_sha256(), nullptr));
}

Digest& Digest::add(std::span<const std::byte> bytes) {
  check(EVP_DigestUpdate(state_->context.get(), bytes.data(), bytes.size()));
  return *this;
}

std::string Digest::hex() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
  unsigned size = 0;
  check(EVP_DigestFinal_ex(state_->context.get(), bytes.data(), &size));
  std::string digits;
  for (const unsigned byte : std::span(bytes).first(size)) digits += formatted("{:02x}", byte);
  return digits;
}

}  // namespace weft
