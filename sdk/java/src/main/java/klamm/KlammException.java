package klamm;

/** klamm has refused something, or has stopped. */
public final class KlammException extends RuntimeException {
    private static final long serialVersionUID = 1;

    KlammException(String message) {
        super(message);
    }

    KlammException(String message, Throwable cause) {
        super(message + ": " + cause, cause);
    }
}
