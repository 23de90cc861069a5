#include "launch/inspect/inspector.h"

#include <map>

#include "base/error.h"
#include "base/signals.h"
#include "base/strings.h"
#include "dialect/jobset/job_set.h"
#include "launch/cloud/objects.h"
#include "launch/devices/catalogue.h"
#include "launch/inspect/redactor.h"
#include "launch/storage/storage.h"
#include "launch/workload/listing.h"
#include "manifest/yaml.h"
#include "report/table.h"

namespace muster::launch {
namespace {

using manifest::Value;

std::string asDocuments(std::vector<Value> objects, Redactor& redactor) {
  for (Value& object : objects) {
    object.at("metadata").erase("managedFields");
    redactor.learn(object);
  }
  return joined(objects, "---\n", [&](const Value& object) { return manifest::toYaml(redactor.object(object)); });
}

// A controller's log or an event may quote any workload, and not only the one that was asked about.
void learnWorkloads(kube::Client& client, const std::string& space, Redactor& redactor) {
  std::vector<kube::Resource> kinds{jobSets()};
  if (const auto workloads = kueueResource(client, "Workload")) kinds.push_back(*workloads);
  for (const kube::Resource& kind : kinds) {
    std::optional<std::vector<Value>> objects = listIfAllowed(client, kind.path());
    if (!objects) objects = listIfAllowed(client, kind.path(space));
    for (const Value& object : objects.value_or(std::vector<Value>())) redactor.learn(object);
  }
}

std::string nodeHealth(kube::Client& client) {
  report::Table nodes({"NODE", "READY", "CORDONED", "POOL"});
  std::map<std::string, std::pair<int, int>> pools;
  client.forEach(kube::resources::nodes().path(), [&](const Value& node) {
    const std::string pool(node["metadata"]["labels"][kNodePoolLabel].text("<none>"));
    const bool ready = !trueCondition(node, "Ready").isNull();
    nodes.add(
        {objectName(node), ready ? "true" : "false", node["spec"]["unschedulable"].boolean() ? "true" : "false", pool});
    pools[pool].first += ready ? 1 : 0;
    ++pools[pool].second;
  });
  report::Table totals({"POOL", "READY", "NODES"});
  for (const auto& [pool, counts] : pools)
    totals.add({pool, std::to_string(counts.first), std::to_string(counts.second)});
  return totals.render() + "\n" + nodes.render();
}

std::string controllerReport(kube::Client& client, const std::string& space, const std::string& name,
                             Redactor& redactor) {
  const std::optional<Value> deployment = client.find(kube::resources::deployments().path(space, name));
  if (!deployment) return "";
  std::vector<std::string> labels;
  for (const manifest::Member& label : (*deployment)["spec"]["selector"]["matchLabels"].members()) {
    labels.push_back(fmt::format("{}={}", label.key, label.value.text()));
  }
  std::string text = asDocuments({*deployment}, redactor);
  if (labels.empty()) return text;
  for (const Value& pod :
       client.list(kube::withQuery(kube::resources::pods().path(space), "labelSelector", joined(labels, ",")))) {
    for (const Value& container : pod["spec"]["containers"].items()) {
      const std::string path = kube::resources::pods().path(space, objectName(pod), "log?tailLines=100");
      const kube::Response log =
          client.call(kube::Request::get(kube::withQuery(path, "container", container["name"].text())));
      text += fmt::format("\n--- log of {}/{}\n{}\n", objectName(pod), container["name"].text(),
                          redactor.text(log.ok() ? log.body : log.message));
    }
  }
  return text;
}

std::string workloadSummary(kube::Client& client, const std::string& space, const Redactor& redactor) {
  std::vector<WorkloadRow> rows = listWorkloads(client, space);
  for (WorkloadRow& row : rows) row.message = redactor.text(row.message);
  return workloadTable(rows, false);
}

std::string workloadReport(kube::Client& client, const std::string& space, const std::string& name,
                           Redactor& redactor) {
  std::vector<Value> objects{client.get(jobSets().path(space, name))};
  for (Value& workload : listKueue(client, "Workload", space)) {
    if (rowOfWorkload(workload).uid == objects[0]["metadata"]["uid"].text()) objects.push_back(std::move(workload));
  }
  const std::string documents = asDocuments(objects, redactor);
  report::Table pods({"POD", "PHASE", "NODE", "MESSAGE"});
  client.forEach(
      kube::withQuery(kube::resources::pods().path(space), "labelSelector",
                      fmt::format("{}={}", dialect::jobset::kNameLabel, name)),
      [&](const Value& pod) {
        const Value& status = pod["status"];
        pods.add({objectName(pod), std::string(status["phase"].text()), std::string(pod["spec"]["nodeName"].text()),
                  redactor.text(std::string(status["message"].text()))});
      });
  report::Table events({"TIME", "OBJECT", "REASON", "MESSAGE"});
  client.forEach(kube::Resource{"v1", "Event", "events"}.path(space), [&](const Value& event) {
    const std::string object(event["involvedObject"]["name"].text());
    if (!(object + "-").starts_with(name + "-") && !object.starts_with("jobset-" + name + "-")) return;
    events.add({std::string(event["lastTimestamp"].text(event["eventTime"].text())), object,
                std::string(event["reason"].text()), redactor.text(std::string(event["message"].text()))});
  });
  return documents + "\n" + pods.render() + "\n" + events.render();
}

}  // namespace

Inspection inspectCluster(Session& session, const std::string& space, const std::string& workload) {
  Inspection inspection;
  Redactor redactor;
  const auto section = [&](const std::string& title, const std::function<std::string()>& gather) {
    std::string content;
    try {
      content = gather();
    } catch (const Interrupted&) {
      throw;
    } catch (const Error& error) {
      content = "unavailable: " + redactor.text(error.what());
      ++inspection.gaps;
    }
    ++inspection.sections;
    inspection.text += fmt::format("==== {} ====\n", title);
    for (const std::string_view line : split(content.empty() ? "none" : trimmed(content), '\n'))
      inspection.text += report::printable(line) + "\n";
    inspection.text += "\n";
  };

  if (session.isGke()) {
    section("gcloud's version", [&] { return session.ask({"gcloud", "version"}); });
    section("gcloud's settings",
            [&] { return session.ask({"gcloud", "config", "list", "--format=yaml(core.project,compute)"}); });
    section("Cluster", [&] {
      return session.ask(session.clusterCommand(
          "describe", {"--format=table(name,location,status,currentMasterVersion,currentNodeCount)"}));
    });
    section("Node pools", [&] {
      return session.ask({"gcloud", "container", "node-pools", "list", "--cluster=" + session.cluster(),
                          "--project=" + session.project(), "--location=" + session.location()});
    });
  }
  kube::Client* client = nullptr;
  section("Kubernetes", [&] {
    client = readerOf(session, "nodes,configmaps,clusterqueues,localqueues,resourceflavors,workloads,jobsets");
    return client == nullptr
               ? ""
               : fmt::format("{} at {}", client->get("/version")["gitVersion"].text(), client->config().server);
  });
  if (client == nullptr) return inspection;

  const std::string home = namespaceOf(session, space);
  section("The launcher's ConfigMaps", [&] {
    std::vector<Value> maps = client->list(kube::resources::configMaps().path("default"));
    std::erase_if(maps, [](const Value& map) {
      return !objectName(map).ends_with("-resources-configmap") && !objectName(map).ends_with("-metadata-configmap");
    });
    return asDocuments(maps, redactor);
  });
  section("Nodes", [&] { return nodeHealth(*client); });
  for (const std::string kind : {"ClusterQueue", "LocalQueue", "ResourceFlavor", "AdmissionCheck"}) {
    section(kind + "s", [&] { return asDocuments(listKueue(*client, kind, home), redactor); });
  }
  section("Storage", [&] { return storageTable(listStorages(*client)); });
  section("muster's settings", [&] {
    return std::string(client->find(kube::resources::configMaps().path("kube-system", "muster-settings"))
                           .value_or(Value())["data"]["state.json"]
                           .text());
  });
  // Should this fail, so does each section that could quote a variable.
  bool learned = false;
  const auto redactorOfWorkloads = [&]() -> Redactor& {
    if (!learned) learnWorkloads(*client, home, redactor);
    learned = true;
    return redactor;
  };
  section("muster's controller",
          [&] { return controllerReport(*client, "kube-system", "muster", redactorOfWorkloads()); });
  section("Kueue's controller",
          [&] { return controllerReport(*client, "kueue-system", "kueue-controller-manager", redactorOfWorkloads()); });
  section("JobSet's controller", [&] {
    return controllerReport(*client, "jobset-system", "jobset-controller-manager", redactorOfWorkloads());
  });
  section("Workloads", [&] { return workloadSummary(*client, home, redactorOfWorkloads()); });
  if (!workload.empty())
    section("Workload " + workload, [&] { return workloadReport(*client, home, workload, redactorOfWorkloads()); });
  return inspection;
}

}  // namespace muster::launch
