// SPDX-License-Identifier: GPL-2.0
/* Gives the authorities a service's record, anonymously. */
#include "service.h"

#define GAP_MS		2000
#define RETRY_MS	5000
/* Clients' clocks differ by less. */
#define MIDNIGHT_MARGIN	(5 * MINUTE)

static enum verdict judge(struct inquiry *inquiry, const struct seat *seat __always_unused,
			  const struct reply *reply)
{
	struct service *service = inquiry->data;

	if (!reply_ok(reply))
		return VERDICT_USELESS;
	if (inquiry == service->publications) {
		service->accepted++;
		service->published_until = service->offered_until;
		*service->trouble.text = '\0';
	}
	return VERDICT_COUNTED;
}

/* A client asks one authority after another, so one is enough. */
static void ended(struct inquiry *inquiry, bool enough __always_unused)
{
	struct service *service = inquiry->data;

	if (inquiry != service->publications || service->accepted)
		return;
	service->trouble = inquiry->trouble;
	service->changed = true;
	service->publish_ms = monotonic_ms() + RETRY_MS;
}

static void send_record(struct service *service, struct inquiry *inquiry, s64 day,
			const struct note *notes)
{
	struct question question = { .path = PATH_RECORD, .anonymous = true };
	struct bytes record = {};

	service_record_make(&record, &service->settings.identity, day, service->revision, notes,
			    &service->settings.clients);
	question.body = record.data;
	question.len = record.len;
	inquiry->judge = judge;
	inquiry->ended = ended;
	inquiry->data = service;
	if (bytes_check(&record, &inquiry->trouble) ||
	    update_ask(service->daemon, inquiry, SEATS_MAX, &question))
		ended(inquiry, false);
	bytes_free(&record);
}

static s64 other_day(s64 now)
{
	s64 later = (now + MIDNIGHT_MARGIN) / DAY;

	return later != now / DAY ? later : (now - MIDNIGHT_MARGIN) / DAY;
}

/* The ways are renewed together, so one record can usually wait for all. */
static bool is_complete(const struct service *service)
{
	for (int i = 0; i < SERVICE_POINTS; i++)
		if (service->points[i].setup)
			return false;
	return true;
}

void publish_tick(struct service *service)
{
	s64 now = node_time(service->daemon), until = 0;
	struct note notes[SERVICE_POINTS];

	service_notes(service, notes);
	for (int i = 0; i < SERVICE_POINTS; i++)
		until = MAX(until, be32toh(notes[i].expiry));
	if (!service->changed || !until ||
	    monotonic_ms() < service->publish_ms + (is_complete(service) ? 0 : GAP_MS))
		return;
	service->changed = false;
	service->publish_ms = monotonic_ms() + GAP_MS;
	service->revision = MAX(service->revision + 1, now);
	service->offered_until = until;
	service->accepted = 0;
	send_record(service, &service->publications[0], now, notes);
	if (other_day(now) != now / DAY)
		send_record(service, &service->publications[1], other_day(now) * DAY, notes);
}
