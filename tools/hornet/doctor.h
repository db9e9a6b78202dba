/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of "hornet doctor" share. */
#ifndef HORNET_DOCTOR_H
#define HORNET_DOCTOR_H

#include "cli.h"

enum finding { FINDING_OK, FINDING_SKIPPED, FINDING_WARNING, FINDING_FAULT };

struct doctor {
	const char *check;		/* the one that is under way */
	unsigned int tally[FINDING_FAULT + 1];

	bool loaded, running, locked;	/* the module, and the node */
	bool configured;
	struct config config;
	struct error config_trouble;
	/* hornetd's answers. The first is NULL if it is absent, the second also if it refuses. */
	json_t *status, *self;
	struct error daemon_trouble;
	json_t *survey;			/* NULL until it is needed */
};

/* doctor.c */
/* Report a finding. @advice says what to do, and a warning or a fault must have some. */
__printf(4, 5) void report(struct doctor *doctor, enum finding finding, const char *advice,
			   const char *format, ...);
/* "hornet WORDS", in quotes and for this namespace, after @before and before @after. */
struct error advise(const char *before, const char *words, const char *after);
/* To a list with commas. */
void add_name(struct error *list, const char *name);
/* The text of a warning of "hornet status", or NULL. */
const char *doctor_warning(const struct doctor *doctor, const char *code);
/* False, and the check is reported as skipped, unless hornetd can be examined. */
bool doctor_has_daemon(struct doctor *doctor);

static inline const char *string_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

static inline s64 number_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

typedef void doctor_check(struct doctor *doctor);

/* doctor_host.c */
doctor_check doctor_module, doctor_daemon, doctor_reload;
/* doctor_links.c */
doctor_check doctor_clock, doctor_reachability, doctor_mtu, doctor_ipsec;
/* doctor_firewall.c */
doctor_check doctor_firewall;
/* The interface that has this address, or "". */
struct text interface_with(const union endpoint *address);

#endif
