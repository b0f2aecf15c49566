/* A finder's referees, and what their reports come to. */
#pragma once

#include "protocol/inquiry.h"

/* What the referees say of one vote. */
struct primary {
    struct server server;
    int64_t word_ns;    /* a majority named it when asked at this time, or later */
    struct fault fault; /* why there is no newer word */
    bool is_settled;    /* every referee has been heard or has failed, at least once */
    uint32_t agreeing;
    uint32_t referees;
    char label[LABEL_SIZE]; /* of the server */
    char agreed_by[1024];   /* labels, as many as fit */
};

enum member_state { MEMBER_NONE, MEMBER_DOWN, MEMBER_CONNECTING, MEMBER_OPEN };

struct member {
    enum member_state state;
    bool is_seed;
    struct address address;
    uint64_t id;          /* as it or others have given it, or 0 */
    int64_t mentioned_ns; /* when it or another last said that it is a referee */

    bool is_tried;
    struct report report; /* its latest */
    int64_t reported_ns;  /* when that was asked for */
    struct fault fault;   /* of its latest connection */

    struct inquiry *inquiry;
    bool wants_data_login;
    bool has_answered; /* on this connection */
    int64_t asked_ns;
    int64_t census_ns;
    uint32_t failures; /* in a row */
    int64_t retry_ns;
};

struct members {
    enum setup setup;
    bool tls;
    uint32_t count;
    struct member *at;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `member`. */
#define FOR_EACH_MEMBER(member, members)                                                           \
    for (struct member *member = (members)->at; member < (members)->at + (members)->count; member++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Returns NULL if there is no room. */
struct member *members_add(struct members *members, const struct place *place);

/* A census has named this referee. */
void members_mention(struct members *members, const struct server *named, int64_t now_ns);

/* Whether an earlier member is the same server, and answers. */
bool members_has_twin(const struct members *members, const struct member *member);

/* Brings a vote's primary up to date. */
void members_tally(const struct members *members, uint32_t vote, int64_t now_ns,
                   struct primary *primary);
