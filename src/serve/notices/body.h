#pragma once

#include "dialect/history/notice.h"

namespace muster::serve {

// This is what is posted: a sentence under `text`, which chat services show, and the same as fields.
manifest::Value noticeBody(const dialect::Notice& notice);

}  // namespace muster::serve
