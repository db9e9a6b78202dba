// SPDX-License-Identifier: GPL-2.0
/*
 * A round of voting. Each authority fetches every other's vote, then compares
 * what the others were given, then counts and fetches signatures of the result.
 * The comparison leaves all honest ones with the same votes even if one of the
 * rest gives different votes to each, or none to some.
 */
#include "dir.h"

/* A vote, without its entries. */
struct receipt {
	struct endorsement endorsement;
	u8 digest[DIGEST_LEN];
} __packed;

static void advance(struct round *round);

static bool is_own(const struct ballot *ballot)
{
	return same_key(ballot->seat->key, ballot->round->dir->key.public);
}

static struct ballot *ballot_of(struct round *round, const u8 *key)
{
	for (unsigned int i = 0; round->time && i < round->charter.seat_count; i++)
		if (same_key(round->charter.seats[i].key, key))
			return &round->ballots[i];
	return NULL;
}

static int check_vote(struct round *round, const struct ballot *ballot, const struct listing *vote,
		      struct error *err)
{
	struct charter charter;
	int ret;

	if (vote->head.kind != LISTING_VOTE || listing_time(vote) != round->time ||
	    listing_expires(vote) != round->time + LISTING_LIFETIME ||
	    vote->endorsement_count != 1 || !listing_endorsed_by(vote, ballot->seat->key))
		return error_set(err, -EBADMSG, "that is not its signed vote for this round");
	attest_learn(round->dir, vote);
	if (!attest_admits_seat(round->dir, ballot->seat))
		return error_set(err, -EACCES, "it is not attested, so its vote does not count");
	ret = listing_charter(vote, &charter, err);
	if (ret || charter_age(&charter, &round->charter) == CHARTER_SAME)
		return ret;
	/* A newer one serves from the next round on. */
	registry_set_charter(round->dir, &charter, err);
	return error_set(err, -ESTALE, "it votes under another charter");
}

static void take_vote(struct ballot *ballot, const struct reply *reply, struct error *err)
{
	if (ballot->state != BALLOT_MISSING)
		return;
	if (listing_read(&ballot->vote, NULL, reply->body, reply->len, err) ||
	    check_vote(ballot->round, ballot, &ballot->vote, err))
		listing_free(&ballot->vote);
	else
		ballot->state = BALLOT_COUNTED;
}

static bool is_genuine(struct round *round, const struct receipt *receipt)
{
	struct listing vote = { .head = ballot_of(round, round->dir->key.public)->vote.head };

	memcpy(vote.head.digest, receipt->digest, DIGEST_LEN);
	return listing_endorse(&vote, &receipt->endorsement);
}

/* Its word on its own vote does not count: it could tell one authority more than the rest. */
static void take_manifest(struct ballot *source, const struct reply *reply)
{
	struct reader reader = { reply->body, reply->len };
	struct round *round = source->round;
	const struct receipt *receipt;

	while ((receipt = reader_take(&reader, sizeof(*receipt)))) {
		struct ballot *ballot = ballot_of(round, receipt->endorsement.key);

		if (!ballot || ballot == source || is_own(ballot) || !is_genuine(round, receipt))
			continue;
		if (!ballot->sighted)
			memcpy(ballot->digest, receipt->digest, DIGEST_LEN);
		ballot->sighted = true;
		if (!same_key(ballot->digest, receipt->digest))
			ballot->state = BALLOT_TWO_FACED;
		else if (ballot->state == BALLOT_MISSING)
			source->wanted |= 1U << (ballot - round->ballots);
	}
}

static void publish(struct round *round)
{
	if (round->consensus.endorsement_count < charter_majority(&round->charter))
		return;
	round->signed_by_majority = true;
	serve_publish(round->dir, &round->consensus);
}

static void take_signature(struct ballot *ballot, const struct reply *reply)
{
	const struct endorsement *endorsement = (const void *)reply->body;

	if (reply->len == sizeof(*endorsement) && same_key(endorsement->key, ballot->seat->key) &&
	    listing_endorse(&ballot->round->consensus, endorsement))
		publish(ballot->round);
	else if (!*ballot->trouble.text)
		error_format(&ballot->trouble, "it signed another consensus");
}

static void on_reply(const struct reply *reply, void *data)
{
	struct ballot *ballot = data;
	struct round *round = ballot->round;
	struct error ignored;

	ballot->fetch = NULL;
	if (!reply_ok(reply)) {
		/* The next tick asks again. */
		if (round->phase == PHASE_VOTES)
			ballot->trouble = reply->err;
		return;
	}
	if (round->phase == PHASE_VOTES) {
		*ballot->trouble.text = '\0';
		take_vote(ballot, reply, &ballot->trouble);
	} else if (round->phase == PHASE_SIGNATURES) {
		take_signature(ballot, reply);
	} else if (ballot->wanted) {
		take_vote(&round->ballots[__builtin_ctz(ballot->wanted)], reply, &ignored);
		ballot->wanted &= ballot->wanted - 1;
	} else {
		take_manifest(ballot, reply);
	}
	ballot->finished = !ballot->wanted;
	advance(round);
}

static void ask(struct ballot *ballot)
{
	struct question question = { .limit = LISTING_MAX, .identified = true };
	struct round *round = ballot->round;
	u8 key[sizeof(__be64) + KEY_LEN];

	put_unaligned_be64(round->time, key);
	memcpy(key + sizeof(__be64),
	       ballot->wanted ? round->ballots[__builtin_ctz(ballot->wanted)].seat->key :
				ballot->seat->key, KEY_LEN);
	if (round->phase == PHASE_VOTES || ballot->wanted) {
		question_set_path(&question, PATH_VOTE, key, sizeof(key));
	} else {
		question_set_path(&question,
				  round->phase == PHASE_COMPARISON ? PATH_VOTES : PATH_SIGNATURE,
				  key, sizeof(__be64));
		question.limit = SEATS_MAX * sizeof(struct receipt);
	}
	ballot->fetch = fetch_start(&round->dir->asker, ballot->seat, &question, on_reply, ballot);
}

static void write_manifest(struct round *round)
{
	for (unsigned int i = 0; i < round->charter.seat_count; i++) {
		struct ballot *ballot = &round->ballots[i];

		if (ballot->state != BALLOT_COUNTED)
			continue;
		ballot->sighted = true;
		memcpy(ballot->digest, ballot->vote.head.digest, DIGEST_LEN);
		bytes_add(&round->manifest, ballot->vote.endorsements, sizeof(struct endorsement));
		bytes_add(&round->manifest, ballot->digest, DIGEST_LEN);
	}
}

static bool count(struct round *round)
{
	const struct listing *votes[SEATS_MAX];
	struct endorsement endorsement;
	unsigned int counted = 0;
	struct error err;

	for (unsigned int i = 0; i < round->charter.seat_count; i++) {
		struct ballot *ballot = &round->ballots[i];

		if (ballot->state == BALLOT_COUNTED)
			votes[counted++] = &ballot->vote;
		else if (ballot->state == BALLOT_TWO_FACED)
			error_format(&ballot->trouble, "it signed two different votes");
	}
	if (counted < charter_majority(&round->charter) ||
	    listing_tally(&round->consensus, &round->charter, round->time, votes, counted, &err))
		return false;
	listing_sign(&round->consensus, &round->dir->key, &endorsement);
	listing_endorse(&round->consensus, &endorsement);
	publish(round);
	return true;
}

/* Each seat's trouble is logged when it arises, and kept for the status page. */
static void finish(struct round *round)
{
	struct dir *dir = round->dir;
	struct outcome outcome = {
		.time = round->time, .agreed = round->signed_by_majority,
		.count = round->charter.seat_count,
	};

	for (unsigned int i = 0; i < outcome.count; i++) {
		const struct ballot *ballot = &round->ballots[i];
		struct seat_outcome *seat = &outcome.seats[i];

		*seat = (struct seat_outcome) {
			*ballot->seat, ballot->state == BALLOT_COUNTED,
			listing_endorsed_by(&round->consensus, ballot->seat->key), ballot->trouble,
		};
		if (!*seat->trouble.text && !(seat->voted && (seat->endorsed || !outcome.agreed)))
			error_format(&seat->trouble, "it did not answer in time");
		if (*seat->trouble.text && !*dir->outcome.seats[i].trouble.text)
			log_line(LOG_WARNING, "the authority at %s: %s", seat_text(ballot->seat).s,
				 seat->trouble.text);
	}
	if (outcome.agreed != dir->outcome.agreed || !dir->outcome.time)
		log_line(outcome.agreed ? LOG_INFO : LOG_WARNING,
			 "%s majority signed the consensus", outcome.agreed ? "a" : "no");
	dir->outcome = outcome;
	round->phase = PHASE_IDLE;
	if (!outcome.agreed)
		catch_up_start(dir);
}

static void next_phase(struct round *round)
{
	for (unsigned int i = 0; i < round->charter.seat_count; i++) {
		struct ballot *ballot = &round->ballots[i];

		fetch_cancel(ballot->fetch);
		ballot->fetch = NULL;
		ballot->wanted = 0;
		ballot->finished = is_own(ballot);
	}
	if (round->phase == PHASE_VOTES)
		write_manifest(round);
	if (round->phase == PHASE_SIGNATURES || (round->phase == PHASE_COMPARISON && !count(round)))
		finish(round);
	else
		round->phase++;
}

static bool phase_is_over(const struct round *round)
{
	s64 elapsed_ms = dir_time_ms(round->dir) - round->time * 1000;

	/* Each has a quarter of the period. The last quarter is for catching up. */
	if (elapsed_ms < 0 || elapsed_ms >= (s64)round->phase * round->charter.period * 250)
		return true;
	for (unsigned int i = 0; i < round->charter.seat_count; i++)
		if (!round->ballots[i].finished)
			return false;
	return true;
}

static void advance(struct round *round)
{
	while (round->phase && phase_is_over(round))
		next_phase(round);
}

static void clear(struct round *round)
{
	for (int i = 0; i < SEATS_MAX; i++)
		listing_free(&round->ballots[i].vote);
	listing_free(&round->consensus);
	bytes_free(&round->manifest);
	memset(round, 0, sizeof(*round));
}

static void begin(struct dir *dir, s64 time)
{
	struct round *round = &dir->round;
	struct ballot *own;
	struct error err;

	clear(round);
	round->dir = dir;
	round->time = time;
	round->charter = dir->charter;
	for (unsigned int i = 0; i < round->charter.seat_count; i++)
		round->ballots[i] = (struct ballot) {
			.round = round, .seat = &round->charter.seats[i],
		};
	own = ballot_of(round, dir->key.public);
	if (!own)
		return;
	if (vote_build(dir, time, &own->vote, &err)) {
		log_line(LOG_ERR, "cannot vote: %s", err.text);
		return;
	}
	own->state = BALLOT_COUNTED;
	next_phase(round);
}

static bool is_due(struct dir *dir, s64 time)
{
	s64 last;

	/* Before it has caught up, a new authority would vote for an empty network. */
	if (time == dir->round.time || !dir->catch_up.done ||
	    dir_time_ms(dir) - time * 1000 >= dir->charter.period * 250L)
		return false;
	/* No client can have believed a round that was so far ahead. */
	last = db_run(&dir->db, "SELECT time FROM round", "");
	return time > last || last > time + CONSENSUS_TOLERANCE;
}

void round_tick(struct dir *dir)
{
	s64 time = dir_time(dir) - dir_time(dir) % dir->charter.period;
	struct round *round = &dir->round;

	advance(round);
	if (!round->phase && is_due(dir, time))
		begin(dir, time);
	advance(round);
	for (unsigned int i = 0; round->phase && i < round->charter.seat_count; i++)
		if (!round->ballots[i].finished && !round->ballots[i].fetch)
			ask(&round->ballots[i]);
}

static bool is_ready(struct request *request, bool ready)
{
	s64 time = request->dir->round.time;

	if (ready && (s64)get_unaligned_be64(request->key) == time)
		return true;
	answer_text(request, STATUS_NOT_YET, "it has not got that far; its clock says %s",
		    date_text(dir_time(request->dir)).s);
	return false;
}

void get_vote(struct request *request)
{
	const struct ballot *ballot = ballot_of(&request->dir->round,
						request->key + sizeof(__be64));
	struct document *document;

	if (!is_ready(request, ballot && ballot->vote.endorsement_count))
		return;
	document = document_of(&ballot->vote, NULL);
	answer_document(request, STATUS_OK, document);
	document_put(document);
}

void get_votes(struct request *request)
{
	const struct bytes *manifest = &request->dir->round.manifest;

	if (is_ready(request, manifest->len))
		answer(request, STATUS_OK, NULL, manifest->data, manifest->len);
}

void get_signature(struct request *request)
{
	const struct listing *consensus = &request->dir->round.consensus;

	/* Its own came first. */
	if (is_ready(request, consensus->endorsement_count))
		answer(request, STATUS_OK, NULL, consensus->endorsements,
		       sizeof(struct endorsement));
}
