#pragma once

// The threads of the OpenMP runtime that the process already has. hotops links to none.

namespace hotops::cpu {

// How many the calling thread may borrow, itself included. 0 unless it has asked to.
int openmp_threads();

// Calls `body(context, thread)` on those threads, or on fewer, and waits for them all.
void run_on_openmp(void (*body)(void* context, int thread), void* context);

}  // namespace hotops::cpu
