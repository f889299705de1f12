#pragma once

#include <pthread.h>

#include <new>
#include <utility>

namespace hotops {

// Fills `slot`, a thread_local pointer, with an object that dies with the thread. Unlike a
// thread_local object, it can be used from other destructors, and exit() leaves it alone.
template <class T, class... Arguments>
T& create_for_thread(T*& slot, Arguments&&... arguments) {
  static const pthread_key_t key = [] {
    pthread_key_t created;
    const auto destroy = [](void* owner) {
      delete std::exchange(*static_cast<T**>(owner), nullptr);
    };
    if (pthread_key_create(&created, destroy) != 0) throw std::bad_alloc();
    return created;
  }();
  if (pthread_setspecific(key, &slot) != 0) throw std::bad_alloc();
  slot = new T(std::forward<Arguments>(arguments)...);
  return *slot;
}

}  // namespace hotops
