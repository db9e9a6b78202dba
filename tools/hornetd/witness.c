// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>

#include "attest/prover.h"
#include "common/launch.h"
#include "common/sandbox.h"
#include "daemon.h"

struct summons {
	struct claims claims;
	u32 len;
	u8 challenge[CHALLENGE_MAX];
};

/* An offer or evidence, or with no bytes a failure. */
struct statement {
	struct error err;
	u8 tpm[DIGEST_LEN];
	struct measurement measurement;
	u32 len;
	u8 bytes[EVIDENCE_MAX];
};

static void state(struct statement *statement, int ret, const struct bytes *bytes)
{
	statement->len = ret ? 0 : MIN(bytes->len, sizeof(statement->bytes));
	if (statement->len)
		memcpy(statement->bytes, bytes->data, statement->len);
	send(CHILD_CHANNEL, statement, sizeof(*statement), MSG_NOSIGNAL);
}

static _Noreturn void be_witness(const struct config *config, int channel)
{
	static struct statement statement;
	struct error *err = &statement.err;
	struct registers registers = {};
	struct prover prover = {};
	struct summons summons;
	struct tpm tpm;
	int ret;

	child_detach(channel);
	ret = tpm_open(&tpm, config->tpm, err) ?: prover_start(&prover, &tpm, err) ?:
	      tpm_read_registers(&tpm, &registers, err) ?:
	      sandbox_enter(config->user, SANDBOX_LOCAL | SANDBOX_TPM, err);
	memcpy(statement.tpm, prover.id, DIGEST_LEN);
	statement.measurement = measurement_of(&registers);
	state(&statement, ret, &prover.offer);

	while (!ret && recv(CHILD_CHANNEL, &summons, sizeof(summons), 0) == sizeof(summons)) {
		struct bytes evidence = {};

		state(&statement, prover_answer(&prover, summons.challenge,
						MIN(summons.len, CHALLENGE_MAX), &summons.claims,
						&evidence, err), &evidence);
		bytes_free(&evidence);
	}
	_exit(!!ret);
}

int witness_fork(struct daemon *daemon, struct error *err)
{
	struct witness *witness = &daemon->attestation.witness;
	pid_t pid;

	error_format(&witness->trouble, "no TPM is named; set \"tpm\" in [node], and restart hornetd");
	if (!*daemon->config.tpm)
		return 0;
	pid = child_fork(&witness->channel, err);
	if (!pid)
		be_witness(&daemon->config, witness->channel);
	error_format(&witness->trouble, "the TPM is still making its keys");
	return MIN(pid, 0);
}

static void finish_job(struct daemon *daemon, const u8 *evidence, size_t len,
		       const struct error *err)
{
	struct witness *witness = &daemon->attestation.witness;
	struct witness_job job = witness->jobs[0];

	memmove(witness->jobs, witness->jobs + 1, --witness->job_count * sizeof(job));
	job.done(daemon, job.tag, evidence, len, err);
}

/* The node goes on without attestation, and warns. */
static void dismiss(struct daemon *daemon, const char *why)
{
	struct witness *witness = &daemon->attestation.witness;

	event_free(witness->readable);
	witness->readable = NULL;
	close(witness->channel);
	error_format(&witness->trouble, "%s", why);
	while (witness->job_count)
		finish_job(daemon, NULL, 0, &witness->trouble);
}

static void on_statement(evutil_socket_t fd, short what __always_unused, void *data)
{
	struct daemon *daemon = data;
	struct witness *witness = &daemon->attestation.witness;
	struct statement statement;

	if (recv(fd, &statement, sizeof(statement), MSG_DONTWAIT) != sizeof(statement) ||
	    statement.len > (witness->offer_len ? EVIDENCE_MAX : OFFER_MAX)) {
		dismiss(daemon, "the process that holds the TPM has gone; restart hornetd");
		return;
	}
	statement.err.text[sizeof(statement.err.text) - 1] = '\0';
	if (witness->job_count) {
		finish_job(daemon, statement.len ? statement.bytes : NULL, statement.len,
			   &statement.err);
	} else if (!witness->offer_len && !statement.len) {
		dismiss(daemon, statement.err.text);
	} else if (!witness->offer_len) {
		memcpy(witness->tpm, statement.tpm, DIGEST_LEN);
		witness->measurement = statement.measurement;
		witness->offer_len = statement.len;
		memcpy(witness->offer, statement.bytes, statement.len);
		attest_tick(daemon);
	}
}

int witness_watch(struct daemon *daemon, struct error *err)
{
	struct witness *witness = &daemon->attestation.witness;

	if (!*daemon->config.tpm)
		return 0;
	witness->readable = event_new(daemon->base, witness->channel, EV_READ | EV_PERSIST,
				      on_statement, daemon);
	if (!witness->readable || event_add(witness->readable, NULL))
		return error_errno(err, "cannot start the event loop");
	return 0;
}

int witness_ask(struct witness *witness, const u8 *challenge, size_t len,
		const struct claims *claims, witness_done *done, u32 tag, struct error *err)
{
	struct summons summons = { .claims = *claims, .len = len };

	if (!witness_is_ready(witness))
		return error_set(err, -ENODEV, "%s", witness->trouble.text);
	if (!len || len > CHALLENGE_MAX)
		return error_set(err, -EINVAL, "a challenge has 1 to %d bytes", CHALLENGE_MAX);
	memcpy(summons.challenge, challenge, len);
	if (witness->job_count == WITNESS_JOBS_MAX ||
	    send(witness->channel, &summons, sizeof(summons), MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		return error_set(err, -EBUSY, "the TPM is busy; try again");
	witness->jobs[witness->job_count++] = (struct witness_job) { done, tag };
	return 0;
}
