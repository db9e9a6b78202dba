// SPDX-License-Identifier: GPL-2.0
/* Core cells as a source makes them, and as a destination checks them. */
#include "bench.h"
#include "wire/core.h"

static int make(const struct bench_round *round, const struct bench_svs *svs, u32 number,
		union hornet_cell *cell)
{
	struct hornet_core_out *out = &cell->core.out;
	const struct hornet_crypto *crypto;
	struct hornet_core_header header;
	struct hornet_path path;
	int err;

	err = bench_path(round, number, &path) ?:
	      hornet_core_header_create(&header, &path, round->expiry);
	if (err)
		return err;
	/* Nothing replies, and a relay cannot see that the reply block is none. */
	memset(out, (u8)number, sizeof(*out));
	out->head = (struct hornet_head) {
		.seq = cpu_to_be64(number),
		.type = HORNET_BODY_DATA,
		.len = cpu_to_be16(sizeof(out->data)),
		.frag_count = cpu_to_be16(1),
	};
	crypto = hornet_crypto_begin();
	hornet_core_seal(crypto, &header, &cell->core);
	hornet_crypto_end(crypto);
	return 0;
}

static int check(const struct bench_round *round, const struct bench_svs *svs,
		 union hornet_cell *cell)
{
	struct hornet_core_out *out = &cell->core.out;
	struct hornet_setup_step step;
	u64 number;

	if (!hornet_core_chdr_valid(&cell->chdr) ||
	    hornet_core_open(&bench_sink_key, round->expiry - 1, &cell->core, &step) != HORNET_OK ||
	    hornet_core_advance(&step, &cell->core) != HORNET_OK ||
	    !hornet_is_zero(out->zero, sizeof(out->zero)))
		return -EBADMSG;
	number = be64_to_cpu(out->head.seq);
	if (number >= round->count || memchr_inv(out->data, (u8)number, sizeof(out->data)))
		return -EBADMSG;
	return number;
}

const struct bench_cells bench_core = { make, check };
