// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>

#include "compat.h"
#include "version.h"

MODULE_DESCRIPTION("HORNET anonymous routing");
MODULE_LICENSE("GPL");
MODULE_VERSION(HORNET_VERSION);
