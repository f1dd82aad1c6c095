// What status and the log say when something is wrong.
#include "tests/catch.hpp"
#include "tests/sim/cluster.hpp"
