#pragma once

#define PMCD_VERSION "0.2.0"
