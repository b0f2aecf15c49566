/* Inspecting a name and sweeping a pattern: questions to every node that take no lock. */
#pragma once

#include "client/client.h"

/* Keeps a node's reply for the next turn. False if it has the wrong shape. */
bool survey_take(struct topic *topic, uint32_t node, struct reply reply);

/* Makes the surveys' callbacks, and asks their next questions. */
void surveys_run(redlock_client *client);
bool surveys_have_work(const redlock_client *client);
