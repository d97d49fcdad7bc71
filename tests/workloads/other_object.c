#include "spin.h"

SPINNER(other_object) /* mark: other_object */
