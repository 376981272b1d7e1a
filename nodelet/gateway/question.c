#include "nodelet/gateway/question.h"

#include "common/base/text.h"
#include "proto/wire/message.h"

static struct short_text key_of(uint64_t number) {
    struct short_text key;
    text_hex(slice_of(&number, sizeof number), key.text);
    return key;
}

static void finish(struct question *question) {
    map_remove(&question->gateway->questions, key_of(question->number).text);
    question->done = true;
    task_schedule(&question->task);
}

static void fail(struct question *question) {
    err_set(&question->failure, ERR_UNAVAILABLE, 0, "its nodelet is restarting; try again");
    finish(question);
}

void question_ask(struct question *question, struct gateway *gateway, Bothy__Internal__V1__Question asked) {
    question->gateway = gateway;
    question->fd = -1;
    asked.number = question->number = ++gateway->question_count;
    if (!gateway->nodelet) return fail(question);
    map_put(&gateway->questions, key_of(asked.number).text, question);
    GatewayReport report = GATEWAY_REPORT_INIT;
    report.report_case = GATEWAY_REPORT(QUESTION);
    report.question = &asked;
    gateway_report(gateway, &report);
}

void question_clear(struct question *question) {
    if (!question->gateway) return;
    map_remove(&question->gateway->questions, key_of(question->number).text);
    task_cancel(&question->task);
    message_free(question->identity);
    drop_fd(&question->fd);
    *question = (struct question){ .task = question->task };
}

void questions_answer(struct gateway *gateway, const Bothy__Internal__V1__Answer *answer, int *fd) {
    struct question *question = map_get(&gateway->questions, key_of(answer->number).text);
    if (!question) return;
    if (answer->result) (void)call_result_to_err(answer->result, &question->failure);
    question->identity = answer->identity ? message_clone(answer->identity) : NULL;
    question->fd = take_fd(fd);
    finish(question);
}

void questions_fail(struct gateway *gateway) {
    MAP_FOREACH(entry, &gateway->questions) fail(entry->value);
}
