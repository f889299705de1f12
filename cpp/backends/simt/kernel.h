#pragma once

// What a kernel file and the host share. Vendors' compilers see it, so it is C++17.

namespace hotops::simt {

// The widest access to memory.
constexpr int kPackBytes = 16;

// Grids have one axis. A device may allow fewer blocks than there is work, so kernels loop.
struct Grid {
  unsigned blocks;
  unsigned threads;
  unsigned shared_bytes;
};

// A kernel takes one struct. Only its own file can spell a launch, so it brings the means along.
template <class Params>
struct Kernel {
  using Entry = void (*)(Params);

  Entry entry;
  void (*submit)(Entry entry, const Grid& grid, void* stream, const Params& params);
};

}  // namespace hotops::simt
