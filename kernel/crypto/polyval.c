// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Multiplication in POLYVAL's field, in constant time. The kernel's gf128mul
 * will not do: on 6.1 it branches on its operands, and they are secret.
 */
#include "polyval.h"

/*
 * A carry-less product from integer ones. Each operand is split into four
 * combs that keep every fourth bit. A column of the product of two combs sums
 * at most eight bits, so its carries stay within the three unused columns above.
 */
static u64 clmul32(u32 a, u32 b)
{
	const u32 comb = 0x11111111;
	const u64 columns = 0x1111111111111111;
	u64 a0 = a & comb, a1 = a & comb << 1, a2 = a & comb << 2, a3 = a & comb << 3;
	u64 b0 = b & comb, b1 = b & comb << 1, b2 = b & comb << 2, b3 = b & comb << 3;

	return ((a0 * b0 ^ a1 * b3 ^ a2 * b2 ^ a3 * b1) & columns) |
	       ((a0 * b1 ^ a1 * b0 ^ a2 * b3 ^ a3 * b2) & columns << 1) |
	       ((a0 * b2 ^ a1 * b1 ^ a2 * b0 ^ a3 * b3) & columns << 2) |
	       ((a0 * b3 ^ a1 * b2 ^ a2 * b1 ^ a3 * b0) & columns << 3);
}

/* Karatsuba's method, here and one level up: three half-size products make a whole one. */
static struct hornet_gf128 clmul64(u64 a, u64 b)
{
	u64 lo = clmul32(a, b), hi = clmul32(a >> 32, b >> 32);
	u64 mid = clmul32(a ^ a >> 32, b ^ b >> 32) ^ lo ^ hi;

	return (struct hornet_gf128){ lo ^ mid << 32, hi ^ mid >> 32 };
}

/* Add @word times the modulus, which clears @word, to the two words above it. */
static void cancel(u64 word, u64 *next, u64 *after)
{
	*next ^= word << 63 ^ word << 62 ^ word << 57;
	*after ^= word ^ word >> 1 ^ word >> 2 ^ word >> 7;
}

void hornet_gf128_dot(struct hornet_gf128 *a, const struct hornet_gf128 *b)
{
	struct hornet_gf128 lo = clmul64(a->lo, b->lo), hi = clmul64(a->hi, b->hi);
	struct hornet_gf128 mid = clmul64(a->lo ^ a->hi, b->lo ^ b->hi);

	mid.lo ^= lo.lo ^ hi.lo;
	mid.hi ^= lo.hi ^ hi.hi;
	lo.hi ^= mid.lo;
	hi.lo ^= mid.hi;

	cancel(lo.lo, &lo.hi, &hi.lo);
	cancel(lo.hi, &hi.lo, &hi.hi);
	*a = hi;
}
