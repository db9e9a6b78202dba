/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef HORNET_VERSION
#define HORNET_VERSION	"0.1.0"
#endif
