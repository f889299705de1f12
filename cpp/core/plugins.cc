#include "core/plugins.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <sstream>

namespace hotops {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "libhotops_";

// Now, since the path may be relative to a working directory that changes.
const fs::path* const own_folder = [] {
  Dl_info found{};
  std::error_code ignored;
  dladdr(&kPrefix, &found);
  return new fs::path(fs::absolute(found.dli_fname ? found.dli_fname : "", ignored).parent_path());
}();

std::vector<fs::path> libraries() {
  std::vector<fs::path> paths;
  std::error_code ignored;
  const char* listed = std::getenv("HOTOPS_BACKEND_PATH");
  std::istringstream entries(listed != nullptr ? listed : "");
  for (std::string entry; std::getline(entries, entry, ':');) {
    if (!entry.empty()) paths.push_back(fs::absolute(entry, ignored));
  }
  const auto listed_count = std::ssize(paths);
  for (const fs::path& path : fs::directory_iterator(*own_folder, ignored)) {
    if (path.filename().string().starts_with(kPrefix) && path.extension() == ".so") {
      paths.push_back(path);
    }
  }
  std::sort(paths.begin() + listed_count, paths.end());
  return paths;
}

std::string name_of(const fs::path& library) {
  const std::string stem = library.stem();
  return stem.starts_with(kPrefix) ? stem.substr(kPrefix.size()) : stem;
}

BackendStatus load(const fs::path& library) {
  BackendStatus status{name_of(library), "", false};
  try {
    void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* entry = handle != nullptr ? dlsym(handle, "hotops_backend") : nullptr;
    if (entry == nullptr) {
      fail(ErrorKind::kRuntime, "the ", status.name, " back end could not be opened: ", dlerror());
    }
    const Backend& backend = *reinterpret_cast<decltype(&hotops_backend)>(entry)();
    status.is_emulated = backend.is_emulated();
    backend.device_count();
    register_backend(backend);
  } catch (const std::exception& error) {
    status.why_not_loaded = error.what();
  }
  return status;
}

}  // namespace

const std::vector<BackendStatus>& load_backends() {
  static const auto* const statuses = [] {
    auto* found = new std::vector<BackendStatus>;
    for (const Backend* built_in : loaded_backends())
      found->push_back({built_in->name(), "", false});
    for (const fs::path& library : libraries()) {
      if (std::ranges::count(*found, name_of(library), &BackendStatus::name) == 0) {
        found->push_back(load(library));
      }
    }
    return found;
  }();
  return *statuses;
}

void refuse_device_without_backend(ArgumentName name, const Text& device) {
  std::string reasons;
  for (const BackendStatus& status : load_backends()) {
    if (!status.why_not_loaded.empty()) reasons += join({"; ", status.why_not_loaded});
  }
  fail(ErrorKind::kNotImplemented, name, " is on ", device,
       ", for which this build has no back end", reasons.empty() ? "" : " that loads", reasons);
}

}  // namespace hotops
