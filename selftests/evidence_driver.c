// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: evidence_driver [TCTI]
 *
 * A verifier or, with a TPM, a prover, in a sandbox that has no files. lib/evidence.py
 * drives it. A request is a line: a word, then arguments in hex, separated by commas.
 * An answer is a line too: outcome, CPU nanoseconds, bytes in hex, and any error's text.
 */
#include <err.h>
#include <stdio.h>

#include "attest/prover.h"
#include "common/sandbox.h"

#define ARGUMENTS_MAX	3

static struct bytes arguments[ARGUMENTS_MAX], out;
static struct verifier verifier;
static struct prover prover;
static struct trust trust;
static struct error error;
static struct tpm tpm;

static const void *exactly(int number, size_t len)
{
	if (arguments[number].len != len)
		errx(EXIT_FAILURE, "argument %d must have %zu bytes", number, len);
	return arguments[number].data;
}

static s64 now(void)
{
	return wire_time(*(const __be64 *)exactly(1, sizeof(__be64)));
}

static const char *outcome(int ret)
{
	return ret ? strerrorname_np(-ret) : "none";
}

static const char *start(void)
{
	int ret;

	prover_stop(&prover);
	ret = prover_start(&prover, &tpm, &error);
	bytes_add(&out, prover.id, sizeof(prover.id));
	bytes_add(&out, prover.offer.data, prover.offer.len);
	return outcome(ret);
}

static const char *check(const struct bytes *evidence)
{
	struct findings findings;
	enum refusal refusal = verifier_check(&verifier, &trust, evidence->data, evidence->len,
					      exactly(2, KEY_LEN), now(), &findings, &error);

	bytes_add(&out, &findings, sizeof(findings));
	return refusal_name(refusal);
}

/* As if other nodes had filled the table that the first answer made. */
static const char *crowd(void)
{
	u8 mac[DIGEST_LEN];

	do
		randombytes_buf(mac, sizeof(mac));
	while (seen_add(&verifier.answered, mac, now(), CHALLENGE_LIFETIME, 1));
	return "none";
}

static const char *serve(const char *word, const struct bytes *first)
{
	if (!strcmp(word, "trust"))
		return outcome(trust_parse(&trust, first->data, first->len, &error));
	if (!strcmp(word, "challenge"))
		return refusal_name(verifier_challenge(&verifier, &trust, first->data, first->len,
						       now(), &out, &error));
	if (!strcmp(word, "check"))
		return check(first);
	if (!strcmp(word, "crowd"))
		return crowd();
	if (!strcmp(word, "start") && tpm.esys)
		return start();
	if (!strcmp(word, "answer") && prover.tpm)
		return outcome(prover_answer(&prover, first->data, first->len,
					     exactly(1, sizeof(struct claims)), &out, &error));
	errx(EXIT_FAILURE, "cannot %s", word);
}

static void read_arguments(char *rest)
{
	for (int i = 0; i < ARGUMENTS_MAX; i++) {
		const char *hex = strsep(&rest, ",\n") ?: "";
		size_t len = strlen(hex) / 2;

		bytes_free(&arguments[i]);
		if (!bytes_grow(&arguments[i], len) ||
		    sodium_hex2bin(arguments[i].data, len, hex, strlen(hex), NULL, NULL, NULL))
			errx(EXIT_FAILURE, "argument %d is not hex", i);
	}
}

static s64 cpu_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(int argc, char **argv)
{
	char *line = NULL;
	size_t size = 0;

	if (libraries_init(&error) || (argc > 1 && tpm_open(&tpm, argv[1], &error)))
		errx(EXIT_FAILURE, "%s", error.text);
	if (argc == 1)
		verifier_init(&verifier);
	if (sandbox_enter("nobody", argc > 1 ? SANDBOX_LOCAL : 0, &error))
		errx(EXIT_FAILURE, "%s", error.text);

	while (getline(&line, &size, stdin) > 0) {
		char *rest = line;
		const char *word = strsep(&rest, ",\n"), *result;
		s64 started;

		read_arguments(rest);
		started = cpu_ns();
		result = serve(word, &arguments[0]);
		printf("%s,%lld,", result, (long long)(cpu_ns() - started));
		for (size_t i = 0; i < out.len; i++)
			printf("%02x", out.data[i]);
		printf(",%s\n", strcmp(result, "none") ? error.text : "");
		fflush(stdout);
		bytes_free(&out);
	}
	free(line);
	prover_stop(&prover);
	tpm_close(&tpm);
	verifier_free(&verifier);
	return 0;
}
