#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "launch/devices/catalogue.h"
#include "launch/storage/storage.h"
#include "launch/workload/request.h"
#include "manifest/value.h"

// The pieces of a workload's pods. Most are data, in assets/launch/workload-parts.yaml.
namespace muster::launch {

// Text for a command, an argument or a variable, written so that the kubelet's $(NAME) and $$ give it back unchanged.
std::string unexpandable(std::string_view text);

const manifest::Value& workloadPart(std::string_view name);

// A pod template, whose first container is the one that matters. Any of its mappings and lists may be null.
class PodTemplate {
 public:
  explicit PodTemplate(manifest::Value value) : value_(std::move(value)) {}

  const manifest::Value& value() const { return value_; }
  manifest::Value& spec() { return value_.at("spec"); }
  manifest::Value& container() { return spec().at("containers").editItems()[0]; }

  // A name that is no part adds nothing.
  void addPart(std::string_view name);
  void label(std::string_view key, std::string_view text);
  void annotate(std::string_view key, std::string_view text);
  // The container gets exactly this value, in place of any earlier one.
  void setVariable(std::string_view name, std::string_view text);
  // Throws InputError if something is mounted there already.
  void mount(manifest::Value volume, std::string_view path, bool readOnly = false);
  void mountStorage(const std::vector<Storage>& storages);
  // `networks` are the cluster's, in the order of the pod's interfaces.
  void addFastNetwork(GpuNetwork network, const std::vector<std::string>& networks);

 private:
  manifest::Value value_;
};

// tcpx, tcpxo, rdma, or fastrak.
std::string_view gpuDirectName(GpuNetwork network);

// For a script of which every pod carries a copy.
std::string withoutComments(std::string_view script);
// Runs `setUp`, the user's command under assets/launch/wrapper.sh, and `cleanUp`. The command is an argument of its
// own, so no text of the user's is ever part of the script.
manifest::Value underWrapper(std::string_view setUp, std::string_view command, std::string_view cleanUp);
// The same with xpk's first and last lines, and its upload of dumps.
manifest::Value wrappedCommand(const WorkloadRequest& request, std::string_view setUp);

}  // namespace muster::launch
