// Stands in for libtorch's header of this name when ../../cxx.sh compiles torch-sys. It has only the
// parts that torch-sys calls, as the network layers and data loaders are slow to read.
#pragma once

#include <torch/cuda.h>
#include <torch/optim.h>
#include <torch/serialize.h>
#include <torch/types.h>
#include <torch/utils.h>
