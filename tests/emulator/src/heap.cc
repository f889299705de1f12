#include "heap.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "state.h"

namespace emulator::heap {
namespace {

constexpr size_t kDeviceBytes = size_t{1} << 39;
// Tests of 64-bit offsets need allocations larger than the host's memory, and touch little of them.
// So one this large is poisoned only at its ends, and lies in a half of the address space that is
// reused.
constexpr size_t kSparseBytes = size_t{1} << 30;
constexpr size_t kHalf = size_t{1} << 40, kAddressSpace = 2 * kHalf;
constexpr size_t kAlignment = 256;
constexpr size_t kGap = size_t{64} << 10;

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

struct Heap {
  size_t dense_end = kGap;
  // By the end of their pages.
  std::map<const char*, Allocation> allocations;
  std::vector<Allocation*> opened;
};

// An allocation ends as near the end of its pages as its alignment allows.
Range pages_of(const Allocation& allocation) {
  const size_t size = round_up(allocation.bytes, getpagesize());
  return {allocation.data + round_up(allocation.bytes, kAlignment) - size, size};
}

Allocation* owner_of_page(const void* address) {
  auto& allocations = forever<Heap>().allocations;
  const auto next = allocations.upper_bound(static_cast<const char*>(address));
  if (next == allocations.end() || address < pages_of(next->second).begin) return nullptr;
  return &next->second;
}

char* next_dense_place(size_t size) {
  size_t& end = forever<Heap>().dense_end;
  if (end + size + kGap > kHalf) return nullptr;
  return address_space.begin + std::exchange(end, end + size + kGap);
}

char* first_sparse_fit(size_t size) {
  const auto& allocations = forever<Heap>().allocations;
  char* begin = address_space.begin + kHalf;
  for (auto next = allocations.upper_bound(begin); next != allocations.end(); ++next) {
    const Range taken = pages_of(next->second);
    if (begin + size + kGap <= taken.begin) break;
    begin = taken.end() + kGap;
  }
  return begin + size + kGap <= address_space.end() ? begin : nullptr;
}

void open_pages(Allocation& allocation) {
  if (allocation.open) return;
  pages_of(allocation).allow_access();
  allocation.open = true;
  forever<Heap>().opened.push_back(&allocation);
}

// Also restores the poison, so that one stray write is reported once.
bool was_poison(char* begin, char* end) {
  if (begin == end) return true;
  const bool intact =
      *begin == char(kPoison) && std::memcmp(begin, begin + 1, end - begin - 1) == 0;
  if (!intact) std::memset(begin, kPoison, end - begin);
  return intact;
}

}  // namespace

const Range address_space = Range::reserve(kAddressSpace);

Allocation* reserve(int device, size_t bytes) {
  Heap& heap = forever<Heap>();
  Counters& counters = state().counters[device];
  if (address_space.size == 0 || bytes > kDeviceBytes - counters.live_bytes) return nullptr;
  const size_t size = round_up(bytes, getpagesize());
  char* begin = size >= kSparseBytes ? first_sparse_fit(size) : next_dense_place(size);
  if (begin == nullptr) return nullptr;
  char* end = begin + size;
  counters.allocations += 1;
  counters.live_bytes += bytes;
  return &(heap.allocations[end] = {end - round_up(bytes, kAlignment), bytes, device});
}

void renew(Allocation& allocation) {
  const Range pages = pages_of(allocation);
  open_pages(allocation);
  if (pages.size >= kSparseBytes) {
    for (char* part : {pages.begin, pages.end() - kGap}) std::memset(part, kPoison, kGap);
  } else {
    // Fewer page faults.
    if (pages.size >= size_t{4} << 20) madvise(pages.begin, pages.size, MADV_HUGEPAGE);
    std::memset(pages.begin, kPoison, pages.size);
  }
  allocation.live = true;
}

void remove(Allocation& allocation) {
  Heap& heap = forever<Heap>();
  const Range pages = pages_of(allocation);
  Counters& counters = state().counters[allocation.device];
  counters.releases += 1;
  counters.live_bytes -= allocation.bytes;
  pages.discard();
  std::erase(heap.opened, &allocation);
  heap.allocations.erase(pages.end());
}

Allocation* find(const void* address, size_t bytes) {
  Allocation* owner = owner_of_page(address);
  if (owner == nullptr || address < owner->data) return nullptr;
  const size_t offset = static_cast<const char*>(address) - owner->data;
  return offset <= owner->bytes && bytes <= owner->bytes - offset ? owner : nullptr;
}

void open(const void* address, int device) {
  Allocation* owner = owner_of_page(address);
  const char* wrong = nullptr;
  if (owner == nullptr) {
    wrong = "memory that is freed, or outside any allocation";
  } else if (!owner->live) {
    wrong = "memory outside its lifetime in stream order";
  } else if (device != kAnyDevice && device != owner->device) {
    wrong = "another device's memory";
  }
  if (wrong != nullptr) fault(Status::kIllegalAddress, std::string("touched ") + wrong);
  open_pages(*owner);
}

bool close_all() {
  bool intact = true;
  auto& opened = forever<Heap>().opened;
  for (Allocation* allocation : opened) {
    const Range pages = pages_of(*allocation);
    intact &= was_poison(pages.begin, allocation->data);
    intact &= was_poison(allocation->data + allocation->bytes, pages.end());
    pages.forbid_access();
    allocation->open = false;
  }
  opened.clear();
  return intact;
}

}  // namespace emulator::heap
