/* SPDX-License-Identifier: GPL-2.0 */
/* What "hornet doctor" asks of hornetd: handshakes with a few relays, and what they showed. */
#ifndef HORNETD_SURVEY_H
#define HORNETD_SURVEY_H

#include "common/config.h"

#define SURVEY_RELAYS	5

struct daemon;

struct survey {
	unsigned int count;
	struct surveyed {
		u8 identity[IDENTITY_LEN];
		enum { SURVEY_WAITING, SURVEY_ANSWERED, SURVEY_SILENT } state;
		s64 skew;	/* how far its clock is ahead of this node's uncorrected one */
	} relays[MAX(SURVEY_RELAYS, CONFIG_MAX_GUARDS)];
};

/* A command of the control socket. With "start" it begins anew; without, it goes on. */
json_t *survey_run(struct daemon *daemon, json_t *argument, struct error *err);
/* Another: which settings it has loaded, and how many authorities have reached it. */
json_t *survey_self(struct daemon *daemon, json_t *argument, struct error *err);
/* The outcome of any dial. */
void survey_answered(struct daemon *daemon, const u8 *identity, s64 time);
void survey_silent(struct daemon *daemon, const u8 *identity);

#endif
