// In place of formats/unwind/small_stack.h: one that cannot grow.
#pragma once

#include <array>
#include <cstddef>
#include <memory>

#include "base/error.h"

namespace unspool {

template <class T, unsigned Limit>
class SmallStack {
 public:
  SmallStack() {}  // NOLINT(modernize-use-equals-default): the items are left unset

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const T* data() const { return items_.data(); }
  T& operator[](size_t index) { return items_[index]; }
  T& back() { return items_[size_ - 1]; }
  void pop_back() { --size_; }
  void push_back(const T& item) {
    if (size_ == Limit) fail("it nests too deeply");
    std::construct_at(&items_[size_++], item);
  }

 private:
  size_t size_ = 0;
  union {
    std::array<T, Limit> items_;
  };
};

}  // namespace unspool
