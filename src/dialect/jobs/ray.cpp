#include "dialect/jobs/ray.h"

namespace muster::dialect {
namespace {

using manifest::Value;

Value submitterContainer(const Value& headSpec) {
  const Value resources = Value::object({{"requests", Value::object({{"cpu", "500m"}, {"memory", "200Mi"}})},
                                         {"limits", Value::object({{"cpu", "1"}, {"memory", "1Gi"}})}});
  const auto containers = headSpec["containers"].items();
  return Value::object({{"name", "ray-job-submitter"},
                        {"image", containers.empty() ? "" : containers[0]["image"].text()},
                        {"resources", resources}});
}

}  // namespace

bool hasSubmitterJob(const Value& rayJob) {
  const std::string_view mode = rayJob["spec"]["submissionMode"].text();
  return mode.empty() || mode == "K8sJobMode";
}

Value withSubmitterTemplate(Value rayJob) {
  if (rayJob["spec"]["rayClusterSpec"].isNull()) return rayJob;
  if (!hasSubmitterJob(rayJob) || !rayJob["spec"]["submitterPodTemplate"].isNull()) return rayJob;
  const Value head = rayJob["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"];
  Value spec = Value::object({{"containers", Value::array({submitterContainer(head)})}, {"restartPolicy", "Never"}});
  // All the pods of a Workload have one scheduler.
  if (!head["schedulerName"].isNull()) spec.add("schedulerName", head["schedulerName"]);
  rayJob.at("spec").at("submitterPodTemplate").at("spec") = std::move(spec);
  return rayJob;
}

bool autoscales(const Value& raySpec) { return raySpec["enableInTreeAutoscaling"].boolean(); }

Value withAutoscalerSidecar(Value headTemplate, const Value& raySpec) {
  if (!autoscales(raySpec)) return headTemplate;
  Value resources = raySpec["autoscalerOptions"]["resources"];
  if (resources.isNull()) {
    const Value amounts = Value::object({{"cpu", "500m"}, {"memory", "512Mi"}});
    resources = Value::object({{"requests", amounts}, {"limits", amounts}});
  }
  Value& containers = headTemplate.at("spec").at("containers");
  const Value image = containers.items().empty() ? Value("") : containers.items()[0]["image"];
  containers.push(Value::object({{"name", "autoscaler"}, {"image", image}, {"resources", resources}}));
  return headTemplate;
}

Value withSubmitterSidecar(Value headTemplate, const Value& rayJob) {
  if (rayJob["spec"]["submissionMode"].text() != "SidecarMode") return headTemplate;
  Value container = submitterContainer(headTemplate["spec"]);
  headTemplate.at("spec").at("containers").push(std::move(container));
  return headTemplate;
}

}  // namespace muster::dialect
