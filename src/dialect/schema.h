#pragma once

#include <string>
#include <string_view>

#include "manifest/value.h"

namespace muster::dialect {

// The fields of a kind's spec, from muster's own CRD. A file may hold others, and so may a cluster with a later
// upstream CRD.
class Schema {
 public:
  // `project` names a file of assets/crds.
  Schema(std::string_view project, std::string_view kind);

  // "spec.a[0].b is not supported" for the first field that the CRD lacks, at any depth; otherwise empty.
  std::string unknownField(const manifest::Value& object) const;
  // Throws that as InputError.
  void refuseUnknownFields(const manifest::Value& object) const;

 private:
  manifest::Value spec_;
};

}  // namespace muster::dialect
