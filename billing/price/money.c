#include "billing/price/money.h"

#define MONEY_MAX ((money)TEN_TO_THE_18 * (TEN_TO_THE_18 / 100))

int money_parse(const char *text, const char *currency, money *ret_amount, struct err *err) {
    nano value;
    if (nano_parse(text, &value, err) < 0) return -1;
    *ret_amount = value * NANO_ONE;
    /* By the places that are written: in much of the world "1.000" is a thousand. */
    const char *point = strchr(text, '.');
    if (!point || (int)strlen(point + 1) <= currency_places(currency)) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%s\" has more decimals than %s, which has %d", text, currency,
                   currency_places(currency));
}

money money_read(const char *text) {
    bool is_negative = text[0] == '-';
    money amount = decimal_read(text + is_negative, MONEY_PLACES);
    return is_negative ? -amount : amount;
}

struct decimal money_text(money amount, const char *currency) {
    struct decimal out;
    *decimal_put(out.text, amount, MONEY_PLACES, currency_places(currency)) = '\0';
    return out;
}

money money_times(nano quantity, nano price) {
    money product;
    if (!__builtin_mul_overflow(quantity, price, &product) && product <= MONEY_MAX && product >= -MONEY_MAX)
        return product;
    return (quantity < 0) != (price < 0) ? -MONEY_MAX : MONEY_MAX;
}

money money_round(money amount, const char *currency) {
    money step = ten_to_the(MONEY_PLACES - currency_places(currency));
    return (amount + (amount < 0 ? -step : step) / 2) / step * step;
}

/* By ISO 4217. */
int currency_places(const char *currency) {
    if (strstr("BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF", currency)) return 0;
    if (strstr("BHD IQD JOD KWD LYD OMR TND", currency)) return 3;
    return strstr("CLF UYW", currency) ? 4 : 2;
}
