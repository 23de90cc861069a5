#include "sim/webhook.h"

#include "dialect/core/fields.h"
#include "dialect/jobset/validation.h"
#include "dialect/kueue/enqueue.h"
#include "dialect/kueue/names.h"

namespace muster::sim {

Webhook::Webhook(const Store& store, const control::Options& options)
    : store_(store),
      config_(options.kueue ? options.kueue : std::make_shared<const dialect::kueue::Config>()),
      namespaces_(dialect::decodeLabelSelector(config_->managedNamespaces)),
      localQueue_(control::findKind(dialect::kueue::kApiVersion, "LocalQueue")) {}

bool Webhook::hasDefaultQueue(std::string_view namespaceName) const {
  return store_.find(*localQueue_, namespaceName, dialect::kueue::kDefaultQueue) != nullptr;
}

bool Webhook::mayConcern(const Symbol& namespaceName, const manifest::Value& metadata) const {
  return config_->manageJobsWithoutQueueName || !metadata["labels"][dialect::kueue::kQueueLabel].isNull() ||
         !metadata["annotations"][dialect::kueue::kParentAnnotation].isNull() || hasDefaultQueue(namespaceName.view());
}

void Webhook::interceptChange(manifest::Value& object, const manifest::Value& before) const {
  dialect::kueue::keepQueued(object, before, *config_);
}

void Webhook::intercept(manifest::Value& object) const {
  const std::string space(object["metadata"]["namespace"].text());
  model::Labels labels{{"kubernetes.io/metadata.name", space}};
  if (const StoredObject* stored = store_.find(control::kindFor(control::Role::Namespace), "", space)) {
    for (model::Label& label : dialect::decodeLabels(stored->value()["metadata"]["labels"]))
      labels.push_back(std::move(label));
  }
  if (!model::matches(namespaces_, labels)) return;
  if (object["kind"].text() == "JobSet") {
    dialect::jobset::applyDefaults(object);
    dialect::kueue::claimForOwner(object);
  }
  dialect::kueue::enqueue(object, *config_, hasDefaultQueue(space));
}

}  // namespace muster::sim
