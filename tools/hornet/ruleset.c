// SPDX-License-Identifier: GPL-2.0
/*
 * Follows the rules as the kernel would. Where a condition cannot be judged, as with the
 * extensions of iptables, it follows both ways, and collects every verdict that could come.
 */
#include <sys/socket.h>

#include "ruleset.h"

/* The kernel's limit on jumps, and ours on the rules that are looked at */
#define DEPTH_MAX	16
#define STEPS_MAX	1000000

enum truth { NO, MAYBE, YES };

enum outcome {
	PASSES	= 0x1,
	DROPPED	= 0x2,
	GOES_ON	= 0x4,	/* to the next rule or, from a chain, back to its caller */
	RETURNS	= 0x8,
	NAMED	= 0x10,	/* a rule that names the port can accept it */
};

struct walk {
	const struct stranger *packet;
	json_t *chains;		/* lists of rules, by chain_key() */
	json_t *sets;		/* likewise, lists of elements */
	const json_t *base;	/* the chain that the walk began in, which gives the table */
	unsigned int steps;
};

/* What the packet has in one field. Without a name, a number or @other, that is unknown. */
struct field {
	const char *name;
	s64 number;
	bool other;		/* it is none that a rule would list */
	bool absent;		/* the packet has no such header */
	bool port;
};

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

static bool has(const json_t *object, const char *key, const char *value)
{
	return !strcmp(text_at(object, key), value);
}

static struct error chain_key(const json_t *in_table, const char *name)
{
	struct error key;

	error_format(&key, "%s %s %s", text_at(in_table, "family"), text_at(in_table, "table"), name);
	return key;
}

/* Not for the elements of a set, where "@" can start the name of an interface. */
static const json_t *expand(const struct walk *walk, const json_t *value)
{
	const char *text = json_string_value(value);

	if (!text || *text != '@')
		return value;
	return json_object_get(walk->sets, chain_key(walk->base, text + 1).text);
}

static struct field protocol_field(const struct stranger *packet)
{
	return (struct field) {
		.name = packet->protocol, .number = packet->protocol_number, .port = !packet->port,
	};
}

static struct field payload_field(const struct stranger *packet, const json_t *payload)
{
	const char *network = packet->family == AF_INET ? "ip" : "ip6";
	const char *header = text_at(payload, "protocol");

	if (!*header)
		return (struct field) {};
	if (strcmp(header, network) != 0 && strcmp(header, packet->protocol) != 0 &&
	    strcmp(header, "th") != 0)
		return (struct field) { .absent = strcmp(header, "ether") != 0 };
	if (has(payload, "field", "dport"))
		return (struct field) { .number = packet->port, .port = true };
	if (has(payload, "field", "protocol") || has(payload, "field", "nexthdr"))
		return protocol_field(packet);
	return (struct field) {
		.other = has(payload, "field", "saddr") || has(payload, "field", "sport"),
	};
}

static struct field field_of(const struct stranger *packet, const json_t *left)
{
	const json_t *meta = json_object_get(left, "meta");

	if (json_object_get(left, "payload"))
		return payload_field(packet, json_object_get(left, "payload"));
	if (has(json_object_get(left, "ct"), "key", "state"))
		return (struct field) { .name = "new" };
	if (has(meta, "key", "l4proto"))
		return protocol_field(packet);
	if (has(meta, "key", "nfproto"))
		return (struct field) { .name = packet->family == AF_INET ? "ipv4" : "ipv6" };
	if (has(meta, "key", "iif") || has(meta, "key", "iifname"))
		return (struct field) { .name = packet->interface };
	return (struct field) {};
}

static enum truth name_is(const char *name, const char *pattern)
{
	size_t len = strcspn(pattern, "*");

	/* An interface that is unknown is at least not loopback. */
	if (!*name)
		return strcmp(pattern, "lo") ? MAYBE : NO;
	return !strncmp(name, pattern, len) && (pattern[len] || !name[len]) ? YES : NO;
}

static enum truth is_in(const struct field *field, const json_t *value)
{
	const char *text = json_string_value(value);
	const json_t *range = json_object_get(value, "range"), *element;
	enum truth found = NO;
	size_t i;

	if (field->other)
		return NO;
	if (!field->name && !field->number)
		return MAYBE;
	if (text)
		return field->name ? name_is(field->name, text) : MAYBE;
	if (json_is_integer(value) && field->number)
		return json_integer_value(value) == field->number ? YES : NO;
	if (range && field->number)
		return json_integer_value(json_array_get(range, 0)) <= field->number &&
		       field->number <= json_integer_value(json_array_get(range, 1)) ? YES : NO;
	if (json_is_object(value))
		return is_in(field, json_object_get(value, "set") ?:
			     json_object_get(json_object_get(value, "elem"), "val"));
	json_array_foreach(value, i, element) {
		enum truth truth = is_in(field, element);

		found = MAX(found, truth);
	}
	return json_is_array(value) ? found : MAYBE;
}

static enum truth judge_match(const struct walk *walk, const json_t *match, bool *named)
{
	struct field field = field_of(walk->packet, json_object_get(match, "left"));
	const json_t *right = expand(walk, json_object_get(match, "right"));
	/* An empty set has no list of elements. */
	enum truth truth = right ? is_in(&field, right) : NO;

	if (field.absent)
		return NO;
	if (has(match, "op", "!="))
		return YES - truth;
	if (!has(match, "op", "==") && !has(match, "op", "in"))
		return MAYBE;
	*named |= field.port && truth == YES;
	return truth;
}

static unsigned int follow_chain(struct walk *walk, const char *name, int depth);

static unsigned int follow_verdict(struct walk *walk, const json_t *statement, int depth)
{
	const json_t *xt = json_object_get(statement, "xt");
	const json_t *jump = json_object_get(statement, "jump");
	const json_t *go = json_object_get(statement, "goto");
	unsigned int outcomes;

	if (json_object_get(statement, "accept"))
		return PASSES;
	if (json_object_get(statement, "drop") || json_object_get(statement, "reject") ||
	    (has(xt, "type", "target") && has(xt, "name", "REJECT")))
		return DROPPED;
	if (json_object_get(statement, "return"))
		return RETURNS;
	if (json_object_get(statement, "queue"))
		return PASSES | DROPPED;
	if (!jump && !go)
		return GOES_ON;
	outcomes = follow_chain(walk, text_at(jump ?: go, "target"), depth + 1);
	return go && outcomes & GOES_ON ? (outcomes & ~GOES_ON) | RETURNS : outcomes;
}

static unsigned int follow_map(struct walk *walk, const json_t *map, int depth)
{
	struct field field = field_of(walk->packet, json_object_get(map, "key"));
	const json_t *data = expand(walk, json_object_get(map, "data"));
	const json_t *pairs = json_object_get(data, "set") ?: data, *pair;
	unsigned int outcomes = GOES_ON;
	size_t i;

	json_array_foreach(field.absent ? NULL : pairs, i, pair) {
		enum truth truth = is_in(&field, json_array_get(pair, 0));
		unsigned int verdict = truth ? follow_verdict(walk, json_array_get(pair, 1), depth) : 0;

		if (truth == YES)
			return verdict | (field.port && verdict & PASSES ? NAMED : 0);
		outcomes |= verdict;
	}
	return outcomes;
}

/* YES for a statement that is no condition. */
static enum truth judge_condition(const struct walk *walk, const json_t *statement, bool *named)
{
	const json_t *limit = json_object_get(statement, "limit");
	const json_t *xt = json_object_get(statement, "xt");

	if (json_object_get(statement, "match"))
		return judge_match(walk, json_object_get(statement, "match"), named);
	if (limit)
		return json_is_true(json_object_get(limit, "inv")) ? NO : YES;
	if (xt)
		return has(xt, "type", "target") || has(xt, "name", "comment") ? YES : MAYBE;
	return json_object_get(statement, "quota") || json_object_get(statement, "meter") ||
	       json_object_get(statement, "ct count") || json_object_get(statement, "set") ||
	       json_is_string(statement) ? MAYBE : YES;
}

static unsigned int follow_rule(struct walk *walk, const json_t *rule, int depth)
{
	unsigned int outcomes = 0;
	const json_t *statement;
	bool named = false;
	size_t i;

	json_array_foreach(json_object_get(rule, "expr"), i, statement) {
		enum truth truth = judge_condition(walk, statement, &named);
		const json_t *map = json_object_get(statement, "vmap");
		unsigned int verdict;

		if (truth == NO)
			break;
		verdict = map ? follow_map(walk, map, depth) : follow_verdict(walk, statement, depth);
		outcomes |= truth == MAYBE ? GOES_ON : 0;
		if (verdict != GOES_ON)
			return outcomes | verdict | (named && verdict & PASSES ? NAMED : 0);
	}
	return GOES_ON;
}

static unsigned int follow_chain(struct walk *walk, const char *name, int depth)
{
	const json_t *rules = json_object_get(walk->chains, chain_key(walk->base, name).text), *rule;
	unsigned int outcomes = GOES_ON;
	size_t i;

	json_array_foreach(rules, i, rule) {
		if (depth > DEPTH_MAX || ++walk->steps > STEPS_MAX)
			return PASSES | DROPPED;
		outcomes = (outcomes & ~GOES_ON) | follow_rule(walk, rule, depth);
		if (!(outcomes & GOES_ON))
			break;
	}
	return outcomes & RETURNS ? (outcomes & ~RETURNS) | GOES_ON : outcomes;
}

static void index_item(struct walk *walk, json_t *dormant, const json_t *item)
{
	const json_t *set = json_object_get(item, "set") ?: json_object_get(item, "map");
	const json_t *table = json_object_get(item, "table");
	const json_t *chain = json_object_get(item, "chain");
	const struct field asleep = { .name = "dormant" };
	json_t *rule = json_object_get(item, "rule");
	struct error key;

	if (set)
		json_object_set(walk->sets, chain_key(set, text_at(set, "name")).text,
				json_object_get(set, "elem"));
	if (chain)
		json_object_set_new(walk->chains, chain_key(chain, text_at(chain, "name")).text,
				    json_array());
	if (rule)
		json_array_append(json_object_get(walk->chains,
						  chain_key(rule, text_at(rule, "chain")).text), rule);
	if (table && is_in(&asleep, json_object_get(table, "flags")) == YES) {
		error_format(&key, "%s %s ", text_at(table, "family"), text_at(table, "name"));
		json_object_set_new(dormant, key.text, json_true());
	}
}

static bool filters_input(const json_t *chain, int family)
{
	return has(chain, "type", "filter") &&
	       (has(chain, "hook", "input") || has(chain, "hook", "prerouting")) &&
	       (has(chain, "family", "inet") || has(chain, "family", family == AF_INET ? "ip" : "ip6"));
}

enum ruling ruleset_judge(const json_t *ruleset, const struct stranger *packet, struct error *chain)
{
	struct walk walk = { .packet = packet, .chains = json_object(), .sets = json_object() };
	enum ruling worst = RULING_OPEN;
	json_t *dormant = json_object();
	const json_t *item;
	size_t i;

	json_array_foreach(ruleset, i, item)
		index_item(&walk, dormant, item);
	json_array_foreach(ruleset, i, item) {
		unsigned int outcomes;
		enum ruling ruling;

		walk.base = json_object_get(item, "chain");
		if (!filters_input(walk.base, packet->family) ||
		    json_object_get(dormant, chain_key(walk.base, "").text))
			continue;
		outcomes = follow_chain(&walk, text_at(walk.base, "name"), 0);
		if (outcomes & GOES_ON)
			outcomes |= has(walk.base, "policy", "drop") ? DROPPED : PASSES;
		if (!(outcomes & PASSES))
			ruling = RULING_CLOSED;
		else
			ruling = outcomes & DROPPED && !(outcomes & NAMED) ? RULING_UNSURE : RULING_OPEN;
		if (ruling > worst) {
			worst = ruling;
			*chain = chain_key(walk.base, text_at(walk.base, "name"));
		}
	}
	json_decref(walk.chains);
	json_decref(walk.sets);
	json_decref(dormant);
	return worst;
}
