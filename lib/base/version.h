#pragma once

#define PMCD_VERSION "0.1.0"
