// SPDX-License-Identifier: GPL-2.0
#include "authorities.h"

static struct keypair link_key;
static struct asker asker;

struct round_trip {
	struct answers answers;
	const u8 *network;
	struct charter *charter;	/* if that is what was asked for */
};

void authorities_prepare(bool closed)
{
	struct folder daemon;
	struct keys keys;

	asker.base = asker.base ?: loop_new();
	asker.closed = closed;
	if (!closed)
		return;
	check(folder_open(&daemon, cli.layout.daemon_state, &cli.err));
	check(store_load(&daemon, KEYS_FILE, keys_from_json, &keys, &cli.err));
	link_key = keys.link;
	asker.member = &link_key;
	explicit_bzero(&keys, sizeof(keys));
	folder_close(&daemon);
}

static bool take_charter(struct round_trip *trip, const struct reply *reply, struct error *err)
{
	static struct charter charter;

	if (charter_parse(&charter, reply->body, reply->len, err))
		return false;
	if (!same_key(charter.network, trip->network))
		return error_set(err, false, "an authority serves another network");
	if (!trip->charter->len || charter_age(&charter, trip->charter) == CHARTER_NEWER)
		*trip->charter = charter;
	return true;
}

static enum verdict judge(struct inquiry *inquiry, const struct seat *seat __always_unused,
			  const struct reply *reply)
{
	struct round_trip *trip = inquiry->data;

	if (reply->status > 0 && !reply_ok(reply))
		trip->answers.refusal = reply->status;
	if (!reply_ok(reply) || (trip->charter && !take_charter(trip, reply, &inquiry->trouble)))
		return VERDICT_USELESS;
	trip->answers.accepted++;
	return VERDICT_COUNTED;
}

static void ended(struct inquiry *inquiry __always_unused, bool enough __always_unused)
{
}

static void ask(const struct seat *seats, unsigned int count, const struct question *question,
		struct round_trip *trip)
{
	struct inquiry inquiry = { .asker = &asker, .judge = judge, .ended = ended, .data = trip };

	if (!inquiry_start(&inquiry, seats, count, count, question))
		loop_run(asker.base);
	trip->answers.trouble = inquiry.trouble;
}

struct answers authorities_post(const struct seat *seats, unsigned int count, const char *path,
				const void *body, size_t len)
{
	struct question question = { .body = body, .len = len };
	struct round_trip trip = {};

	question_set_path(&question, path, NULL, 0);
	ask(seats, count, &question, &trip);
	return trip.answers;
}

static void prepare_anonymous(void)
{
	static s64 time_offset;

	need_node();
	time_offset = (s64)nl_number(&cli.nl.reply, HORNET_A_NODE_TIME_OFFSET);
	asker.base = asker.base ?: loop_new();
	asker.family = (int)nl_number(&cli.nl.reply, HORNET_A_NODE_FAMILY);
	asker.time_offset = &time_offset;
}

struct answers authorities_ask_anonymously(const struct charter *charter, struct question *question)
{
	struct round_trip trip = {};

	prepare_anonymous();
	question->anonymous = true;
	ask(charter->seats, charter->seat_count, question, &trip);
	return trip.answers;
}

struct single {
	int status;
	struct bytes *answer;
};

static void on_reply(const struct reply *reply, void *data)
{
	struct single *single = data;

	single->status = reply->status;
	if (reply_ok(reply))
		bytes_add(single->answer, reply->body, reply->len);
	else
		cli.err = reply->err;
}

int authority_ask(const struct seat *seat, const struct question *question, struct bytes *answer)
{
	struct single single = { .answer = answer };

	if (question->anonymous)
		prepare_anonymous();
	if (!fetch_start(&asker, seat, question, on_reply, &single))
		die("out of memory");
	loop_run(asker.base);
	check(bytes_check(answer, &cli.err));
	return single.status;
}

void authorities_publish(const struct charter *charter, const char *path, const char *what,
			 const void *body, size_t len)
{
	struct answers answers = authorities_post(charter->seats, charter->seat_count, path, body,
						  len);

	if (!answers.accepted)
		die("no authority took the new %s: %s; try again", what, answers.trouble.text);
	if (answers.accepted < charter->seat_count)
		fprintf(stderr, "hornet: warning: %s; it will get the %s from the others\n",
			answers.trouble.text, what);
}

void authorities_charter(const struct seat *seats, unsigned int count, const u8 *network,
			 struct charter *charter)
{
	struct round_trip trip = { .network = network, .charter = charter };
	struct question question = { .path = PATH_CHARTER, .limit = CHARTER_MAX };

	ask(seats, count, &question, &trip);
	if (!trip.answers.accepted)
		die("no authority gave the charter: %s%s", trip.answers.trouble.text,
		    trip.answers.refusal ? "" :
					   "; check that hornet-dir runs, and its port is open");
}

/* In a network that was just created, hornetd may not yet have done so. */
static void present_admission(const struct charter *charter)
{
	struct admission admission;
	struct folder daemon;

	check(folder_open(&daemon, cli.layout.daemon_state, &cli.err));
	check(store_load(&daemon, ADMISSION_FILE, admission_from_json, &admission, &cli.err));
	folder_close(&daemon);
	authorities_post(charter->seats, charter->seat_count, PATH_MEMBER, &admission,
			 sizeof(admission));
}

void charter_fetch(struct charter *charter)
{
	static struct charter signed_here;
	struct folder state;
	unsigned int asked;

	*charter = need_network()->charter;
	/* No serial may be signed twice, even if no authority that has it answers now. */
	check(folder_open(&state, cli.layout.state, &cli.err));
	if (!charter_load(&signed_here, &state, &cli.err) &&
	    charter_age(&signed_here, charter) == CHARTER_NEWER)
		*charter = signed_here;
	folder_close(&state);

	authorities_prepare(charter->closed);
	if (charter->closed && !network_has_consensus(need_network()))
		present_admission(charter);
	do {
		asked = charter->seat_count;
		authorities_charter(charter->seats, asked, charter->network, charter);
	} while (charter->seat_count > asked);
}

void network_key_load(struct signing_key *key, const char *path, const struct charter *charter)
{
	char usual[PATH_MAX];
	int ret;

	need_root();
	snprintf(usual, sizeof(usual), "%s/" NETWORK_SECRET_FILE, cli.layout.state);
	ret = store_load(NULL, path ?: usual, signing_key_from_json, key, &cli.err);
	if (ret == -ENOENT && !path)
		die("this needs the network's key; run it where the network was created, or add \"secret FILE\"");
	check(ret);
	if (!same_key(key->public, charter->network))
		die("%s is the key of another network", path ?: usual);
}

void charter_amend(struct charter *charter, const struct signing_key *key)
{
	struct folder state;

	check(charter_sign(charter, key, &cli.err));
	check(folder_open(&state, cli.layout.state, &cli.err));
	check(charter_save(charter, &state, &cli.err));
	folder_close(&state);
	authorities_publish(charter, PATH_CHARTER, "charter", charter->bytes, charter->len);
}
