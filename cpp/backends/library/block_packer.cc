#include "backends/device/block_packer.h"

// A vendor's library reads no layout of ours.
const hotops::device::BlockPacker* hotops::device::block_packer() { return nullptr; }
