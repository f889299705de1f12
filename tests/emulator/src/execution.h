#pragma once

#include <functional>

namespace emulator {

// While one exists, this thread plays the devices: a memory fault opens the device memory that was
// touched, or ends the work. At any other time, touching device memory crashes the process.
class Execution {
 public:
  Execution();
  ~Execution();

  void run(int device, const std::function<void()>& work);
  // Ends access to memory. Work must call it before it changes what is live.
  static void close_memory();
};

}  // namespace emulator
