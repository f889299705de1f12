#pragma once

#include "backends/simt/device/reduce.cuh"
#include "backends/simt/device/tile.cuh"

namespace hotops::simt {

// A thread's place among the `Teams` of a block.
struct Team {
  __device__ Team(const Teams& teams, int64_t block, int64_t rows)
      : width(teams.width()), is_interleaved(teams.is_interleaved) {
    const int thread = threadIdx.x, count = 1 << teams.count_log2;
    lane = is_interleaved ? thread >> teams.count_log2 : thread & (width - 1);
    row = block * count + (is_interleaved ? thread & (count - 1) : thread >> teams.width_log2);
    has_row = row < rows;
    if (!has_row) row = 0;
  }

  // The whole block calls it together, so a team without a row goes on as if it had an empty one.
  template <int kMaxThreads = kMaxTeamThreads, class T, class Combine>
  __device__ T combine(T value, Combine operation) const {
    return is_interleaved ? reduce_interleaved<kMaxThreads>(value, width, operation)
                          : reduce<kMaxThreads>(value, width, operation);
  }

  int width, lane;
  int64_t row;
  bool is_interleaved, has_row;
};

// A row that a team goes over several times. If `kIsHeld`, it fits one tile and is read once.
template <class RowTile, bool kIsHeld>
class TeamRow {
  using T = typename RowTile::Element;

 public:
  // Only the first `readable` elements are read. The rest, and items past the end, are `padding`.
  __device__ __forceinline__ TeamRow(const Team& team, const T* data, int64_t stride,
                                     int64_t length, int64_t readable, float padding)
      : team_(team),
        data_(data),
        stride_(stride),
        length_(team.has_row ? length : 0),
        readable_(readable),
        padding_(padding),
        tile_(padding) {
    if constexpr (kIsHeld) tile_.load(data, stride, window_at(0).up_to(readable));
  }

  __device__ Window window_at(int64_t start) const {
    return RowTile::window(start, length_, team_.lane, team_.width);
  }

  // Calls `visit(tile, window)` for each tile.
  template <class Visit>
  __device__ __forceinline__ void each_tile(Visit visit) {
    if constexpr (kIsHeld) {
      visit(tile_, window_at(0));
    } else {
      for (int64_t start = 0; start < length_; start += RowTile::size(team_.width)) {
        RowTile tile(padding_);
        tile.load(data_, stride_, window_at(start).up_to(readable_));
        visit(tile, window_at(start));
      }
    }
  }

  // Stores the tiles as `change(tile, window)` leaves them, and is the stored row from then on.
  template <class Change>
  __device__ __forceinline__ void rewrite(T* to, int64_t stride, Change change) {
    each_tile([&](RowTile& tile, const Window& window) {
      change(tile, window);
      tile.store(to, stride, window);
    });
    data_ = to;
    stride_ = stride;
  }

  // Adds up `sum_of(tile, window)` over all tiles and threads.
  template <class SumOf>
  __device__ __forceinline__ float sum(SumOf sum_of) {
    float total = 0, excess = 0;
    each_tile([&](const RowTile& tile, const Window& window) {
      // Kahan's summation, so that a long row loses no more precision than a short one.
      const float term = sum_of(tile, window) - excess, next = total + term;
      excess = fabsf(next) < INFINITY ? (next - total) - term : 0;
      total = next;
    });
    return team_.combine(total, Sum{});
  }

 private:
  Team team_;
  const T* data_;
  int64_t stride_, length_, readable_;
  float padding_;
  RowTile tile_;
};

}  // namespace hotops::simt
