#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "replicas.h"
#include "serve/http/http_server.h"
#include "support/failures.h"

namespace muster::test {
namespace {

bool acceptsOnLoopback(int family, int port) {
  const sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = in6addr_loopback};
  const int client = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int result = family == AF_INET ? connect(client, reinterpret_cast<const sockaddr*>(&v4), sizeof v4)
                                       : connect(client, reinterpret_cast<const sockaddr*>(&v6), sizeof v6);
  close(client);
  return result == 0;
}

// This thread, and those that it starts, get the answer of a kernel that has no IPv6.
bool doWithoutIpv6() {
  std::array<sock_filter, 6> rules{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 3),
                                    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
                                    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AF_INET6, 0, 1),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EAFNOSUPPORT),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{.len = rules.size(), .filter = rules.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

TEST(LiveListening, TheWebhookAndTheProbesAnswerInBothFamilies) {
  if (messageOf([] {
        const serve::HttpServer probe({"::1"}, serve::HttpServer::Security::None, {});
      }).starts_with("cannot listen"))
    GTEST_SKIP() << "this machine has no ::1";
  ReplicatedCluster cluster(1);
  // With its writes held, it listens but never registers a Service for the API server to dial.
  cluster.proxy().setRule([](const std::string&, const kube::Request& request) {
    return request.method == kube::Method::Get || isLeaseCall(request) ? Treatment::Pass : Treatment::Hold;
  });
  const std::vector<int> ports = local::freePorts(2);
  cluster.start("a", {"--webhook-service=muster", fmt::format("--webhook-port={}", ports[0]),
                      fmt::format("--metrics-address=:{}", ports[1])});
  for (const int port : ports) {
    ASSERT_TRUE(cluster.eventually([&] { return acceptsOnLoopback(AF_INET, port); }));
    EXPECT_TRUE(acceptsOnLoopback(AF_INET6, port));
  }
}

TEST(LiveListening, AMachineWithoutIpv6StillListens) {
  bool filtered = false;
  std::thread([&] {
    filtered = doWithoutIpv6();
    if (!filtered) return;
    ASSERT_EQ(socket(AF_INET6, SOCK_STREAM, 0), -1);
    const serve::HttpServer webhook({}, serve::HttpServer::Security::Tls, {});
    const serve::HttpServer probes(serve::parseEndpoint(":0"), serve::HttpServer::Security::None, {});
    EXPECT_TRUE(acceptsOnLoopback(AF_INET, webhook.port()));
    EXPECT_TRUE(acceptsOnLoopback(AF_INET, probes.port()));
  }).join();
  if (!filtered) GTEST_SKIP() << "this machine allows no seccomp filter";
}

}  // namespace
}  // namespace muster::test
