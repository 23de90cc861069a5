#pragma once

#include <functional>

#include "manifest/value.h"

// Kubernetes' protobuf encoding. Pods and nodes come out in the shape of their JSON, with only the fields that muster
// uses (protobuf_schema.cpp). Malformed bytes throw Error.
namespace muster::manifest {

// Whether a response's body starts with the encoding's magic number.
bool isProtobuf(std::string_view body);

// A Pod, Node or Status, with its apiVersion and kind.
Value decodeProtobuf(std::string_view body);

// Hands over the items of a PodList or NodeList, each with apiVersion and kind. Returns the list's metadata. With
// `skip`, a malformed item goes there and does not end the list.
Value decodeProtobufList(std::string_view body, const std::function<void(Value)>& take,
                         const std::function<void(std::string_view problem)>& skip = {});

// A request body, from the JSON shape of a Binding or a core Event; `kind` says which.
std::string encodeProtobuf(const Value& object);

}  // namespace muster::manifest
