#include "client/members.h"

#include "quorum/round.h"

enum { MEMBERS_MAX = SEEDS_MAX + PRIMARIES_MAX };

struct member *members_add(struct members *members, const struct place *place) {
    FOR_EACH_MEMBER (member, members) {
        if (member->state == MEMBER_NONE) {
            *member = (struct member){.state = MEMBER_DOWN,
                                      .address = {.place = *place, .tls = members->tls},
                                      .mentioned_ns = LONG_AGO,
                                      .reported_ns = LONG_AGO};
            struct text label = TEXT_IN(member->address.label);
            place_add(&label, place);
            return member;
        }
    }
    return NULL;
}

static bool answers(const struct member *member) {
    return member->state == MEMBER_OPEN && member->has_answered;
}

void members_mention(struct members *members, const struct server *named, int64_t now_ns) {
    struct member *found = NULL;
    FOR_EACH_MEMBER (member, members) {
        const bool is_there =
            member->state != MEMBER_NONE && place_is(&member->address.place, &named->place);
        if (is_there || (answers(member) && named->id != 0 && member->id == named->id)) {
            found = member;
            member->mentioned_ns = now_ns;
            member->id = member->report.id != 0 ? member->report.id : named->id;
        }
    }
    found = found != NULL ? found : members_add(members, &named->place);
    if (found != NULL && found->mentioned_ns != now_ns) {
        found->id = named->id;
        found->mentioned_ns = now_ns;
    }
}

bool members_has_twin(const struct members *members, const struct member *member) {
    for (const struct member *other = members->at; other < member && member->id != 0; other++) {
        if (other->id == member->id && answers(other)) {
            return true;
        }
    }
    return false;
}

/* Referees that are down count too, or a minority that is cut off would pass for all. */
static uint32_t count_referees(const struct members *members) {
    uint32_t listed = 0;
    uint32_t known = 0;
    FOR_EACH_MEMBER (member, members) {
        bool is_listed =
            members->setup == SETUP_SENTINEL && member->is_seed && !member->report.is_outsider;
        for (const struct member *other = members->at; is_listed && other < member; other++) {
            is_listed = member->id == 0 || other->id != member->id;
        }
        listed += is_listed;
        known = member->report.referees > known ? member->report.referees : known;
    }
    return listed > known ? listed : known;
}

/* Gathers the latest fresh report of each referee, the newest first. Returns how many there are. */
static uint32_t gather(const struct members *members, int64_t now_ns,
                       const struct member *heard[MEMBERS_MAX]) {
    uint32_t count = 0;
    FOR_EACH_MEMBER (member, members) {
        /* One that knows no other cannot be counted twice against them. */
        const bool can_count = member->id != 0 || member->report.referees == 1;
        if (!member->report.is_referee || !can_count ||
            now_ns - member->reported_ns >= HANDOVER_NS) {
            continue;
        }
        uint32_t at = count++;
        for (; at > 0 && heard[at - 1]->reported_ns < member->reported_ns; at--) {
            heard[at] = heard[at - 1];
        }
        heard[at] = member;
    }
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        bool is_repeat = false;
        for (uint32_t j = 0; j < kept; j++) {
            is_repeat |= heard[i]->id != 0 && heard[j]->id == heard[i]->id;
        }
        heard[kept] = heard[i];
        kept += !is_repeat;
    }
    return kept;
}

/* Keeps those who name the primary that most do. Returns how many they are. */
static uint32_t keep_largest_party(const struct member **heard, uint32_t count, uint32_t vote) {
    uint64_t best_id = 0;
    uint32_t best_size = 0;
    for (uint32_t i = 0; i < count; i++) {
        const uint64_t id = heard[i]->report.primaries[vote].id;
        uint32_t size = 0;
        for (uint32_t j = i; j < count && id != 0; j++) {
            size += heard[j]->report.primaries[vote].id == id;
        }
        best_id = size > best_size ? id : best_id;
        best_size = size > best_size ? size : best_size;
    }
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count && best_id != 0; i++) {
        heard[kept] = heard[i];
        kept += heard[i]->report.primaries[vote].id == best_id;
    }
    return kept;
}

/* Referees may know one server by different addresses, and we keep to one of those. */
static void take_word(struct primary *primary, const struct member **party, uint32_t vote) {
    const struct server *named = &party[0]->report.primaries[vote];
    struct text agreed_by = TEXT_IN(primary->agreed_by);
    for (uint32_t i = 0; i < primary->agreeing; i++) {
        const struct server *theirs = &party[i]->report.primaries[vote];
        named = place_is(&theirs->place, &primary->server.place) ? theirs : named;
        text_add(&agreed_by, "%s%s", i > 0 ? " " : "", party[i]->address.label);
    }
    primary->server = *named;
    primary->word_ns = party[primary->referees / 2]->reported_ns;
    struct text label = TEXT_IN(primary->label);
    place_add(&label, &primary->server.place);
}

static void explain(const struct members *members, struct primary *primary) {
    const struct member *blamed = NULL;
    uint32_t misconfigured = 0;
    FOR_EACH_MEMBER (member, members) {
        const bool needs_operator = cause_needs_an_operator(member->fault.cause);
        if (member->fault.cause != REDLOCK_NODE_OK &&
            (blamed == NULL || (needs_operator && misconfigured == 0))) {
            blamed = member;
        }
        misconfigured += needs_operator;
    }
    const bool is_misconfigured =
        misconfigured > 0 && primary->agreeing + misconfigured > primary->referees / 2;
    const char *noun = members->setup == SETUP_SENTINEL ? "sentinel" : "cluster node";
    primary->fault.cause = is_misconfigured ? blamed->fault.cause : REDLOCK_NODE_UNREACHABLE;
    struct text text = TEXT_IN(primary->fault.detail);
    if (!is_misconfigured && primary->agreeing == 0) {
        text_add(&text, "no %s names its primary%s", noun, blamed != NULL ? "; " : "");
    } else if (!is_misconfigured) {
        text_add(&text, "only %u of %u %ss agree on its primary%s", primary->agreeing,
                 primary->referees, noun, blamed != NULL ? "; " : "");
    }
    if (blamed != NULL) {
        text_add(&text, "%s %s: %s", noun, blamed->address.label, blamed->fault.detail);
    }
}

void members_tally(const struct members *members, uint32_t vote, int64_t now_ns,
                   struct primary *primary) {
    const struct member *heard[MEMBERS_MAX];
    primary->referees = count_referees(members);
    primary->agreeing = keep_largest_party(heard, gather(members, now_ns, heard), vote);
    if (primary->agreeing > primary->referees / 2) {
        take_word(primary, heard, vote);
    }
    explain(members, primary);
    bool are_all_tried = true;
    FOR_EACH_MEMBER (member, members) {
        are_all_tried &= member->state == MEMBER_NONE || member->is_tried;
    }
    primary->is_settled |= are_all_tried;
}
