/* SPDX-License-Identifier: GPL-2.0 */
/* What an authority serves. docs/directory-protocol.md describes each request. */
#ifndef HORNET_COMMON_AUTHORITY_H
#define HORNET_COMMON_AUTHORITY_H

#define PATH_CHALLENGE		"/v1/challenge"
#define PATH_CHARTER		"/v1/charter"
#define PATH_CONSENSUS		"/v1/consensus"
#define PATH_DESCRIPTOR		"/v1/descriptor"
#define PATH_EVIDENCE		"/v1/evidence"
#define PATH_LISTENER		"/v1/listener"
#define PATH_MEMBER		"/v1/member"
#define PATH_NAME		"/v1/name"
#define PATH_NODE		"/v1/node"
#define PATH_OFFER		"/v1/offer"
#define PATH_PROOF		"/v1/proof"
#define PATH_RECORD		"/v1/record"
#define PATH_REVOCATION		"/v1/revocation"
#define PATH_STATUS		"/v1/status"
#define PATH_TRUST		"/v1/trust"
#define PATH_VOTE		"/v1/vote"
#define PATH_VOTES		"/v1/votes"
#define PATH_SIGNATURE		"/v1/signature"

#define STATUS_OK		200
#define STATUS_ACCEPTED		202
#define STATUS_DIFFERENCES	226	/* RFC 3229 */
#define STATUS_MALFORMED	400
#define STATUS_FORBIDDEN	403
#define STATUS_NOT_FOUND	404
#define STATUS_WRONG_METHOD	405
#define STATUS_CONFLICT		409
#define STATUS_GONE		410
#define STATUS_TOO_LARGE	413
#define STATUS_UNFIT		422
#define STATUS_UNATTESTED	428	/* RFC 6585 */
#define STATUS_TOO_MANY		429
#define STATUS_BROKEN		500
#define STATUS_NOT_YET		503
#define STATUS_FULL		507

/* In seconds. A node repeats its attestation after a quarter to a half of that. */
#define ATTESTATION_LIFETIME	7200

/* The first byte of what PATH_RECORD, PATH_NAME and PATH_LISTENER give. */
enum record_kind {
	RECORD_DESCRIPTOR = 1,
	RECORD_SERVICE,
	RECORD_NAME,
	RECORD_LISTENER,
};

#endif
