// SPDX-License-Identifier: GPL-2.0
/* Messages on a real socket. The sink takes every hop's step on their cells. */
#include <linux/file.h>
#include <linux/net.h>
#include <linux/socket.h>

#include "bench.h"

#define MAX_BURST	64

struct content {
	__be32 number;
	u8 filler[HORNET_BODY_DATA_LEN - sizeof(__be32)];
};

static struct content contents[MAX_BURST];
static u64 next_seq;

static int send_burst(const struct bench_round *round, struct socket *sock)
{
	for (u32 i = 0; i < round->burst; i += round->message_cells) {
		struct kvec data = { &contents[i], round->message_cells * sizeof(*contents) };
		struct msghdr msg = { .msg_flags = MSG_DONTWAIT };
		int sent = kernel_sendmsg(sock, &msg, &data, 1, data.iov_len);

		if (sent < 0)
			return sent;
	}
	return 0;
}

/* The clock stands while data is made and packets are copied, and runs while they are freed. */
static int send_all(struct bench_round *round, struct socket *sock, struct bench_keeper *keeper,
		    struct bench_frame *arrived, u32 room)
{
	struct sk_buff_head copied;
	u32 count = 0;
	int err = 0;
	u64 start;

	__skb_queue_head_init(&copied);
	round->cpu_ns = 0;
	for (u32 sent = 0; !err && sent < round->count; sent += round->burst) {
		for (u32 i = 0; i < round->burst; i++) {
			contents[i].number = cpu_to_be32(sent + i);
			memset(contents[i].filler, (u8)(sent + i), sizeof(contents[i].filler));
		}
		start = bench_cpu_ns();
		err = send_burst(round, sock);
		if (!err && !bench_keeper_await(keeper, sent + round->burst))
			err = -ETIMEDOUT;
		round->cpu_ns += bench_cpu_ns() - start;

		count += bench_keeper_copy(keeper, arrived + count, room - count, &copied);
		start = bench_cpu_ns();
		__skb_queue_purge(&copied);
		round->cpu_ns += bench_cpu_ns() - start;
	}
	return err ?: count;
}

static int exchange(struct bench_round *round, const struct bench_frame *unused,
		    struct bench_frame *arrived, u32 room)
{
	struct bench_keeper keeper;
	struct socket *sock;
	int result;

	if (round->burst > MAX_BURST || round->count % round->burst || !round->message_cells ||
	    round->burst % round->message_cells)
		return -EINVAL;
	sock = sockfd_lookup(round->socket, &result);
	if (!sock)
		return result;
	next_seq = 0;
	result = bench_keeper_start(&keeper, round);
	if (!result) {
		result = send_all(round, sock, &keeper, arrived, room);
		bench_keeper_stop(&keeper);
	}
	sockfd_put(sock);
	return result;
}

static bool travel(const struct bench_round *round, const struct bench_svs *svs,
		   struct hornet_data_cell *cell)
{
	const struct hornet_crypto *crypto = hornet_crypto_begin();
	bool ok = true;

	for (u32 hop = 0; ok && hop <= round->relay_count; hop++) {
		const struct hornet_hctr2_key *sv = &svs->keys[hop];
		struct hornet_data_job job = { .cell = cell };

		hornet_data_step(crypto, &sv, 1, round->expiry - 1, &job, 1);
		ok = job.verdict == HORNET_OK;
	}
	ok = ok && hornet_body_open(crypto, round->body_key, &cell->body);
	hornet_crypto_end(crypto);
	return ok;
}

static int check(const struct bench_round *round, const struct bench_svs *svs,
		 union hornet_cell *cell)
{
	const struct content *content = (const void *)cell->data.body.data;
	const struct hornet_head *head = &cell->data.body.head;
	u32 number;

	if (cell->chdr.type != HORNET_CELL_DATA || !travel(round, svs, &cell->data))
		return -EBADMSG;
	number = be32_to_cpu(content->number);
	if (number >= round->count || head->type != HORNET_BODY_DATA ||
	    be64_to_cpu(head->seq) < next_seq || be16_to_cpu(head->len) != sizeof(*content) ||
	    be16_to_cpu(head->frag_count) != round->message_cells ||
	    be16_to_cpu(head->frag_index) != number % round->message_cells ||
	    memchr_inv(content->filler, (u8)number, sizeof(content->filler)))
		return -EBADMSG;
	next_seq = be64_to_cpu(head->seq) + 1;
	return number;
}

const struct bench_cells bench_messages = { .check = check, .exchange = exchange };
