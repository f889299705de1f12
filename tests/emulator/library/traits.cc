#include "emulator/traits.h"

// These devices run their vendor's operators, and no kernel of hotops'.
const emulator::Traits emulator::kTraits = {};
