// SPDX-License-Identifier: GPL-2.0
#include "inquiry.h"

/* A dead authority takes long to fail, and a lying one can answer slowly. */
#define PATIENCE_MS	3000
#define PROGRESS_MIN	32768

static void on_reply(const struct reply *reply, void *data);

static bool is_waiting(const struct inquiry *inquiry)
{
	for (unsigned int i = 0; i < inquiry->asked; i++)
		if (inquiry->calls[i].fetch)
			return true;
	return false;
}

static void ask_next(struct inquiry *inquiry)
{
	while (inquiry->asked < inquiry->count) {
		struct inquiry_call *call = &inquiry->calls[inquiry->asked++];

		call->fetch = fetch_start(inquiry->asker, &call->seat, &inquiry->question, on_reply,
					  call);
		if (call->fetch)
			return;
	}
}

void inquiry_stop(struct inquiry *inquiry)
{
	if (!inquiry_is_running(inquiry))
		return;
	for (unsigned int i = 0; i < inquiry->asked; i++)
		fetch_cancel(inquiry->calls[i].fetch);
	inquiry->asked = 0;
	bytes_free(&inquiry->body);
	event_free(inquiry->timer);
	inquiry->timer = NULL;
}

static void on_reply(const struct reply *reply, void *data)
{
	struct inquiry_call *call = data;
	struct inquiry *inquiry = call->inquiry;
	enum verdict verdict;

	call->fetch = NULL;
	if (!reply_ok(reply) && (reply->status > 0 || !inquiry->refused))
		inquiry->trouble = reply->err;
	verdict = inquiry->judge(inquiry, &call->seat, reply);
	inquiry->refused |= reply->status > 0 && verdict == VERDICT_USELESS;

	if (verdict == VERDICT_USELESS || (verdict == VERDICT_COUNTED && !is_waiting(inquiry)))
		ask_next(inquiry);
	if (verdict != VERDICT_ENOUGH && is_waiting(inquiry))
		return;
	inquiry_stop(inquiry);
	inquiry->ended(inquiry, verdict == VERDICT_ENOUGH);
}

static void on_timer(evutil_socket_t fd __always_unused, short what __always_unused, void *data)
{
	struct inquiry *inquiry = data;
	bool progress = false;

	for (unsigned int i = 0; i < inquiry->asked; i++) {
		struct inquiry_call *call = &inquiry->calls[i];
		size_t received = call->fetch ? fetch_received(call->fetch) : 0;

		progress |= received >= call->received + PROGRESS_MIN;
		call->received = received;
	}
	if (!progress)
		ask_next(inquiry);
	timer_start(inquiry->timer, PATIENCE_MS);
}

int inquiry_start(struct inquiry *inquiry, const struct seat *seats, unsigned int count,
		  unsigned int width, const struct question *question)
{
	inquiry_stop(inquiry);
	inquiry->timer = evtimer_new(inquiry->asker->base, on_timer, inquiry);
	if (!inquiry->timer)
		return error_set(&inquiry->trouble, -ENOMEM, "out of memory");
	for (unsigned int i = 0; i < count; i++) {
		unsigned int place = randombytes_uniform(i + 1);

		inquiry->calls[i] = inquiry->calls[place];
		inquiry->calls[place] = (struct inquiry_call) { inquiry, seats[i], NULL, 0 };
	}
	inquiry->count = count;
	inquiry->refused = false;
	*inquiry->trouble.text = '\0';
	inquiry->question = *question;
	if (question->body) {
		bytes_add(&inquiry->body, question->body, question->len);
		inquiry->question.body = inquiry->body.data;
	}

	while (!inquiry->body.failed && width--)
		ask_next(inquiry);
	if (!is_waiting(inquiry)) {
		inquiry_stop(inquiry);
		return error_set(&inquiry->trouble, -ENOMEM, "no authority can be asked");
	}
	timer_start(inquiry->timer, PATIENCE_MS);
	return 0;
}
