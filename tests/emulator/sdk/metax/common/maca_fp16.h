#pragma once

#include "emulator/fp16.h"
