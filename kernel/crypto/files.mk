# SPDX-License-Identifier: GPL-2.0 OR MIT
# This folder's files, and the instructions that each may use, for Kbuild and tools.mk alike.

crypto-common := aes answers hkdf polyval portable select x25519
crypto-x86 := cpu_x86 aesni vaes256 vaes512
crypto-arm64 := cpu_arm64 armv8

# Tracking variables through so much inlining is most of the time to compile, hence -g1.
crypto-flags-aesni := -g1 -msse4.1 -mavx -maes -mpclmul
crypto-flags-vaes256 := $(crypto-flags-aesni) -mavx2 -mvaes -mvpclmulqdq
crypto-flags-vaes512 := $(crypto-flags-vaes256) -mavx512f -mavx512bw -mavx512vl -mbmi2
# Scheduling before registers are allocated would spill the vectors.
crypto-flags-armv8 := -g1 -march=armv8-a+crypto $(if $(findstring clang,$(CC)),,-fno-schedule-insns)
