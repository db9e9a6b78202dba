// SPDX-License-Identifier: GPL-2.0
/* Lets anyone check this authority. hornetd has the TPM, and makes the evidence. */
#include <unistd.h>

#include "common/control.h"
#include "dir.h"

/* Between two questions to hornetd, which has other work for this process and for the TPM. */
#define PAUSE_MS	100
#define PATIENCE_MS	15000
/* In requests, so that one address block cannot take all the turns. */
#define PROOF_COST	10

static bool has_turn(struct request *request)
{
	struct proving *proving = &request->dir->proving;

	if (proving->event || monotonic_ms() < proving->next_ms) {
		answer_text(request, STATUS_NOT_YET, "its TPM is busy; try again");
		return false;
	}
	proving->next_ms = monotonic_ms() + PAUSE_MS;
	return true;
}

static void refuse(struct request *request, const struct error *why)
{
	answer_text(request, STATUS_UNFIT, "it gives no evidence: %s", why->text);
}

static void on_answer(evutil_socket_t fd, short what, void *data)
{
	struct error err = { "hornetd does not answer" };
	struct dir *dir = data;
	struct request *request = &dir->proving.request;
	struct bytes bytes = {};
	json_t *result = NULL;
	bool good = what & EV_READ && !control_receive(fd, &result, &err) &&
		    !control_get_bytes(result, &bytes, &err);

	event_free(dir->proving.event);
	dir->proving.event = NULL;
	close(fd);
	if (http_resume(request)) {
		if (good)
			answer(request, STATUS_OK, NULL, bytes.data, bytes.len);
		else
			refuse(request, &err);
	}
	if (good && !request->len)
		dir->proving.offer = bytes;
	else
		bytes_free(&bytes);
	explicit_bzero(request, sizeof(*request));
	json_decref(result);
}

static void ask(struct request *request, const char *command, json_t *argument)
{
	struct dir *dir = request->dir;
	struct error err;
	int fd = control_send(&dir->layout, command, argument, &err);

	if (fd < 0) {
		refuse(request, &err);
		return;
	}
	dir->proving.event = event_new(dir->base, fd, EV_READ, on_answer, dir);
	if (!dir->proving.event) {
		close(fd);
		answer_text(request, STATUS_BROKEN, "out of memory");
		return;
	}
	dir->proving.request = *request;
	timer_start(dir->proving.event, PATIENCE_MS);
}

void get_offer(struct request *request)
{
	const struct bytes *offer = &request->dir->proving.offer;

	if (offer->len)
		answer(request, STATUS_OK, NULL, offer->data, offer->len);
	else if (has_turn(request))
		ask(request, "offer", NULL);
}

void post_proof(struct request *request)
{
	porter_charge(request->caller, PROOF_COST);
	if (!request->len)
		answer_text(request, STATUS_MALFORMED, "it must have a challenge");
	else if (has_turn(request))
		ask(request, "prove", control_bytes(request->body, request->len));
}
