#include "../spin.h"

SPINNER(oven__heat)
